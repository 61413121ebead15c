import type { Circumstances } from '../checker/circumstances.js';
import { type Finding, hasResolved, isServed, type Made } from './calls.js';
import { describeMade } from './describe.js';
import { isRead } from './model.js';
import { ABORTED } from './perform.js';

/**
 * A client that gave up on every call would break no other rule. So a call needs a fault to go
 * unserved, and `close` may not end a write while the server answers. `calls` are one client's.
 */
export function* checkUnserved(
  calls: Made[],
  at: Pick<Circumstances, 'isUndisturbed'>,
): Generator<Finding> {
  for (const [index, made] of calls.entries()) {
    const { process, from, to, answer, wasClosed, wasInterrupted } = made;
    if (to === undefined || isServed(made) || answer?.error === ABORTED) continue;
    const isUndisturbed = !wasInterrupted && at.isUndisturbed(process, from, to);
    if (!wasClosed) {
      if (isUndisturbed) yield { rule: 'gave up', made, problem: 'met no fault' };
    } else if (isWrite(made)) {
      const later = calls.slice(index + 1).find((each) => isWrite(each) && hasResolved(each));
      const proof = later ? `the later ${describeMade(later)} passed` : 'it met no fault';
      if (!later && !isUndisturbed) continue;
      yield { rule: 'dropped write', made, problem: `was ended by close, though ${proof}` };
    }
  }
}

function isWrite({ call }: Made): boolean {
  return !isRead(call) && call.type !== 'sync' && call.type !== 'close';
}
