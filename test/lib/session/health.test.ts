import assert from 'node:assert/strict';
import { performance } from 'node:perf_hooks';
import { connect } from '../../support/context.js';

describe('healthy', () => {
  /** What `inspect` shows before anything else has run, once the clock has moved on. */
  function healthAfter(state, clock, stoppedMs) {
    const real = clock.now;
    clock.now = () => real.call(clock) + stoppedMs;
    try {
      return state.inspect().healthy;
    } finally {
      clock.now = real;
    }
  }

  // Only the wall clock runs while a machine is suspended.
  for (const [cause, clock] of [
    ['the process was stopped', performance],
    ['the machine was suspended', Date],
  ] as const) {
    it(`is false after ${cause} for longer than the session lasts`, async () => {
      const state = await connect();
      const { sessionTimeoutMs } = state.inspect();
      await state.exists('/');
      assert.equal(healthAfter(state, clock, sessionTimeoutMs / 4), true);
      assert.equal(healthAfter(state, clock, sessionTimeoutMs + 1), false);
    });
  }
});
