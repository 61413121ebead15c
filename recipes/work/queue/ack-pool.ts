import { setImmediate } from 'node:timers';
import {
  type ClusterState,
  ClusterStateError,
  OutcomeUnknownError,
  type TransactionOperation,
} from '../../../lib/index.js';

type Operations = readonly TransactionOperation[];

interface PendingAck {
  readonly operations: Operations;
  readonly resolve: (outcome: Promise<unknown>) => void;
}

/** Lets an ack ride in the transaction of the next claim, which halves the writes for each item. */
export class AckPool {
  readonly #pending: PendingAck[] = [];

  constructor(private readonly state: ClusterState) {}

  /** As `state.transaction`. It is sent alone unless a claim comes in this turn of the event loop. */
  readonly send = (operations: Operations): Promise<unknown> =>
    new Promise((resolve) => {
      if (this.#pending.push({ operations, resolve }) > 1) return;
      setImmediate(() => {
        for (const ack of this.#pending.splice(0)) ack.resolve(this.#sendAlone(ack));
      });
    });

  /** Has `commit` apply the claim, with one waiting ack after it. */
  carry<T>(claim: Operations, commit: (operations: Operations) => Promise<T>): Promise<T> {
    const ack = this.#pending.shift();
    if (!ack) return commit(claim);
    const committing = commit([...claim, ...ack.operations]);
    const recover = (cause: unknown): Promise<unknown> => {
      const wasRefused = cause instanceof ClusterStateError && cause.index !== undefined;
      if (wasRefused) return this.#sendAlone(ack);
      const { path } = ack.operations.at(-1) as TransactionOperation;
      throw new OutcomeUnknownError(`The ack of ${path} may have been applied`, { path, cause });
    };
    ack.resolve(committing.catch(recover));
    return committing;
  }

  #sendAlone({ operations }: PendingAck): Promise<unknown> {
    return this.state.transaction(operations);
  }
}
