import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

const onlyTheDriver = { name: 'zookeeper', message: 'Only lib/driver/native loads it.' };
const onlyTheDoor = {
  group: ['**/lib/**', '!**/lib/index.js'],
  message: 'Import lib/index.js, which is the one door into lib/.',
};
const REAL_TIME = 'Fake timers would stop it: see lib/support/clock.ts.';
const FAKEABLE = [
  ...['Timeout', 'Interval', 'Immediate'].flatMap((kind) => [`set${kind}`, `clear${kind}`]),
  'performance',
  'queueMicrotask',
];

export default defineConfig(
  { ignores: ['dist', 'reports', '.servers'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      '@typescript-eslint/no-unused-vars': ['error', { ignoreUsingDeclarations: true }],
    },
  },
  {
    files: ['index.ts', '{lib,recipes,testing,otel,cli,scripts}/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeCheckedOnly],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      // An abort reason is passed on as it is, whatever its type.
      '@typescript-eslint/prefer-promise-reject-errors': 'off',
    },
  },
  {
    files: ['{recipes,testing,otel,cli}/**'],
    rules: {
      'no-console': 'error',
      'no-restricted-imports': ['error', { paths: [onlyTheDriver], patterns: [onlyTheDoor] }],
    },
  },
  {
    files: ['{lib,recipes}/**'],
    rules: {
      'no-restricted-globals': ['error', ...FAKEABLE.map((name) => ({ name, message: REAL_TIME }))],
      'no-restricted-properties': [
        'error',
        { object: 'Date', property: 'now', message: REAL_TIME },
        { object: 'process', property: 'nextTick', message: REAL_TIME },
      ],
    },
  },
  {
    files: ['lib/**'],
    rules: {
      'no-console': 'error',
      'no-restricted-imports': ['error', { paths: [onlyTheDriver], patterns: ['**/recipes/**'] }],
    },
  },
);
