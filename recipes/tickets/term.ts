import { LeaseLapsedError } from '../../lib/errors.js';
import type { Session } from '../../lib/session/session.js';
import { onAbort } from '../../lib/waiting.js';

/**
 * A signal that runs `check` whenever it is asked. After a pause, the timer that would abort it is
 * still waiting in the event loop, behind the very code that asks.
 */
export function checkedSignal({ signal }: AbortController, check: () => unknown): AbortSignal {
  const checked = (key: 'aborted' | 'reason') => (): unknown => {
    check();
    return Reflect.get(AbortSignal.prototype, key, signal);
  };
  const throwIfAborted = (): void => {
    if (signal.aborted) throw signal.reason;
  };
  return Object.defineProperties(signal, {
    aborted: { get: checked('aborted') },
    reason: { get: checked('reason') },
    throwIfAborted: { value: throwIfAborted },
  });
}

/** An unbroken stretch for which a ticket certainly holds. Once over, it stays over. */
export interface Term {
  readonly token: bigint;
  readonly signal: AbortSignal;
  readonly session: Session;
}

export function startTerm(
  session: Session,
  path: string,
  token: bigint,
  ticket: AbortSignal,
): Term {
  const controller = new AbortController();
  let isOver = false;
  const end = (reason: unknown): void => {
    if (isOver) return;
    isOver = true;
    stopHolding();
    stopListening();
    controller.abort(reason);
  };
  const stopHolding = session.lease.hold(() => {
    const message = `Gave up ${path}: the ensemble has not confirmed the session in time`;
    end(new LeaseLapsedError(message, { path }));
  });
  const stopListening = onAbort([ticket], end);
  const signal = checkedSignal(controller, () => {
    // The session aborts its tickets one by one, and a listener on an earlier one may be asking.
    if (session.signal.aborted) end(session.signal.reason);
    else if (!isOver) session.lease.check();
  });
  return { token, signal, session };
}
