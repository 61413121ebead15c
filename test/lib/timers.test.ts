import assert from 'node:assert/strict';
import timers from 'node:timers';
import { syncBuiltinESMExports } from 'node:module';
import { mock } from 'node:test';
import { startTimer } from '../../dist/lib/support/clock.js';

describe("the client's timers", () => {
  it('give Node no delay that it would warn of', () => {
    const { mock: spy } = mock.method(timers, 'setTimeout');
    syncBuiltinESMExports();
    try {
      for (const delayMs of [-0.004, 5, 2 ** 31, Infinity])
        clearTimeout(startTimer(() => {}, delayMs));
      assert.deepEqual(
        spy.calls.map((call) => call.arguments[1]),
        [0, 5, 2 ** 31 - 1, 2 ** 31 - 1],
      );
    } finally {
      spy.restore();
      syncBuiltinESMExports();
    }
  });
});
