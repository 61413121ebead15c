import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as forRecipes from '../../dist/lib/for-recipes.js';

describe('the layout of lib/', () => {
  it('has no import circle, not even of types', () => {
    const importsOf = (file) =>
      [...readFileSync(file, 'utf8').matchAll(/from '(\.[^']*)\.js'/g)].map(([, to]) =>
        join(dirname(file), `${to}.ts`),
      );
    const cleared = new Set();
    const visit = (file, trail) => {
      assert.ok(!trail.includes(file), [...trail, file].join(' imports '));
      if (cleared.has(file)) return;
      for (const next of importsOf(file)) visit(next, [...trail, file]);
      cleared.add(file);
    };
    for (const name of readdirSync('lib', { recursive: true, encoding: 'utf8' })) {
      if (name.endsWith('.ts')) visit(join('lib', name), []);
    }
    assert.ok(cleared.size > 50);
  });

  it('gives recipes at most eight private names, each with its reason in the manual', () => {
    const names = Object.keys(forRecipes);
    const page = readFileSync('docs/internals/architecture.md', 'utf8');
    assert.ok(names.length <= 8);
    assert.deepEqual(
      names.filter((name) => !page.includes(`| \`${name}\` `)),
      [],
    );
  });
});
