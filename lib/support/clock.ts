// An application's tests may fake the global timers, and the client must go on in real time. So
// timers come from `node:timers`, `performance` from `node:perf_hooks`, and the rest from here.
import { callbackify } from 'node:util';

/** A fake `Date` constructor returns real dates, and so leads to the real constructor. */
const SystemDate = new Date().constructor as DateConstructor;

/** Milliseconds since 1970, by this host's clock, which may be wrong and may step. */
export function wallTime(): number {
  return SystemDate.now();
}

/** Calls back once no promise continuation is left, on Node's own `nextTick`. */
export const afterMicrotasks: (callback: () => void) => void = callbackify(() => Promise.resolve());
