import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

const onlyTheDriver = { name: 'zookeeper', message: 'Only lib/driver/binding.ts loads it.' };

export default defineConfig(
  { ignores: ['dist', 'reports'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      '@typescript-eslint/no-unused-vars': ['error', { ignoreUsingDeclarations: true }],
    },
  },
  {
    files: ['index.ts', '{lib,recipes,scripts}/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeCheckedOnly],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      // An abort reason is passed on as it is, whatever its type.
      '@typescript-eslint/prefer-promise-reject-errors': 'off',
    },
  },
  {
    files: ['recipes/**'],
    rules: { 'no-console': 'error', 'no-restricted-imports': ['error', onlyTheDriver] },
  },
  {
    files: ['lib/**'],
    rules: {
      'no-console': 'error',
      'no-restricted-imports': ['error', { paths: [onlyTheDriver], patterns: ['**/recipes/**'] }],
    },
  },
);
