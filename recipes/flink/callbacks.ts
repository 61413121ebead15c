import { checkFunction } from '../../lib/checks.js';
import { shield } from '../../lib/diagnostics.js';
import { asError, InvalidOptionError } from '../../lib/errors.js';
import type { LeaderContender, LeaderRetrievalListener } from './contract.js';

/** Calls a contender or listener so that nothing it throws can harm the service, or anyone else. */
export class Callbacks<T extends { handleError(error: Error): unknown }> {
  readonly target: T;

  constructor(target: T, methods: readonly (keyof T & string)[]) {
    for (const method of ['handleError', ...methods]) {
      checkFunction(method, (target as Record<string, unknown> | undefined)?.[method]);
    }
    this.target = target;
  }

  call(invoke: (target: T) => unknown): void {
    shield(() => invoke(this.target), this.report);
  }

  readonly report = (error: unknown): void => {
    shield(() => this.target.handleError(asError(error)));
  };
}

export function contenderCallbacks(contender: LeaderContender): Callbacks<LeaderContender> {
  return new Callbacks(contender, ['grantLeadership', 'revokeLeadership']);
}

export function listenerCallbacks(
  listener: LeaderRetrievalListener,
): Callbacks<LeaderRetrievalListener> {
  return new Callbacks(listener, ['notifyLeaderAddress']);
}

export function refuseSecondStart(): never {
  throw new InvalidOptionError('The service has already been started');
}
