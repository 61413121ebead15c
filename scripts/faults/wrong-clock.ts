const STEP_MS = 1000;
const CATCH_UP_RATE = 0.2;

/** Makes `Date.now()` wrong by a fixed offset. Returns a function that also steps it back. */
export function installWrongClock(offsetMs: number): () => void {
  const realNow = Date.now;
  let steppedAt = -Infinity;
  // It catches up slowly after a step, so that steps do not add up.
  const lagMs = (): number => Math.max(0, STEP_MS - CATCH_UP_RATE * (realNow() - steppedAt));
  Date.now = () => Math.floor(realNow() + offsetMs - lagMs());
  return () => void (steppedAt = realNow());
}
