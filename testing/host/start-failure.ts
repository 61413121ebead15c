/** How much of a server's latest output is kept, to tell why it has exited. */
export const KEPT_OUTPUT_CHARS = 20_000;

const STACK_FRAME_OR_NOTICE = /^\s+(at |\.\.\. \d+ more)|\bINFO\b/;

/** The cause is a line or two among many that say nothing of it, so those are left out. */
export function startFailure(output: string): Error {
  const lines = output.split('\n').filter((line) => !STACK_FRAME_OR_NOTICE.test(line));
  return new Error(`ZooKeeper did not start:\n${lines.join('\n').slice(-2000)}`);
}
