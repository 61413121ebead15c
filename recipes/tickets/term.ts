import { LeaseLapsedError } from '../../lib/errors.js';
import type { Session } from '../../lib/session/session.js';
import { Ending } from './ending.js';

/** An unbroken stretch for which a ticket certainly holds. Once over, it stays over. */
export class Term extends Ending {
  readonly token: bigint;
  readonly session: Session;

  constructor(session: Session, path: string, token: bigint, ticket: Ending) {
    super(() => {
      // Those two tell their listeners one by one, and an earlier one may be asking.
      if (ticket.isOver) this.end(ticket.reason);
      else if (session.signal.aborted) this.end(session.signal.reason);
      else session.lease.check();
    });
    this.token = token;
    this.session = session;
    const lapse = (): void => {
      const message = `Gave up ${path}: the ensemble has not confirmed the session in time`;
      this.end(new LeaseLapsedError(message, { path }));
    };
    this.onEnd(session.lease.hold(lapse));
    this.onEnd(ticket.onEnd((reason) => this.end(reason)));
  }
}
