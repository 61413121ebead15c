import { EMPTY, switchMap } from 'rxjs';
import {
  internalsOf,
  NO_DATA,
  retryUntilEnded,
  timer,
  whenEnded,
  withLifetime,
} from '../../lib/index.js';
import { exclusiveLine, type Line } from '../tickets/line.js';
import { Ticket, withTicket } from '../tickets/ticket.js';
import { InstanceInUseError } from './errors.js';
import { type Instance, isAnonymous } from './instance.js';
import type { Namespace } from './namespace.js';

function lineOf(namespace: Namespace, instance: Instance): Line {
  const line = exclusiveLine(namespace.instancePath('instances', instance), 'claim-', NO_DATA);
  return { ...line, containerParents: Number(isAnonymous(instance)) };
}

/**
 * Runs `claim` as the only live process with this instance id. A crashed predecessor's ticket
 * expires within a session timeout, so one that outlasts two belongs to a twin.
 */
export function asOnlyInstance<T>(
  namespace: Namespace,
  instance: Instance,
  signal: AbortSignal | undefined,
  claim: (ticket: Ticket, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const internals = internalsOf(namespace.state);
  const line = lineOf(namespace, instance);
  return withTicket(internals, line, signal, (ticket) =>
    withLifetime([signal, ticket.signal], async (scope) => {
      // The time starts anew at each connection, as a restarted ensemble renews all sessions.
      const deadline = namespace.state.connection$
        .pipe(
          switchMap(() =>
            internals.session.isConnected ? timer(2 * internals.session.timeoutMs) : EMPTY,
          ),
        )
        .subscribe(() => {
          const message = `Another live process is the instance ${instance.instanceId}`;
          scope.end(new InstanceInUseError(message, { path: line.path }));
        });
      await ticket.waitForTurn(scope.signal).finally(() => deadline.unsubscribe());
      return claim(ticket, scope.signal);
    }),
  );
}

/** Keeps a ticket in the instance's line across sessions until `done`, so that twins stay out. */
export async function keepTicket(
  namespace: Namespace,
  instance: Instance,
  first: Ticket,
  done: AbortSignal,
  report: (error: Error) => void,
): Promise<void> {
  const rejoin = (): Promise<Ticket> =>
    Ticket.join(internalsOf(namespace.state), lineOf(namespace, instance), done, true);
  for (let ticket: Ticket | undefined = first; ticket;) {
    await whenEnded(ticket.signal, done);
    await ticket.leave();
    ticket = await retryUntilEnded(rejoin, report, done).catch(() => undefined);
  }
}
