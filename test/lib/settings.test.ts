import assert from 'node:assert/strict';
import { resolveSettings } from '../../dist/lib/settings.js';

describe("a call's time limit", () => {
  it("outlasts a crashed predecessor's session, unless it is given", () => {
    const limitFor = (options) => resolveSettings('localhost', options).operationTimeoutMs;
    assert.deepEqual(
      [{}, { sessionTimeoutMs: 40_000 }, { sessionTimeoutMs: 40_000, operationTimeoutMs: 5 }].map(
        limitFor,
      ),
      [30_000, 80_000, 5],
    );
  });
});
