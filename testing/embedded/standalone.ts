import type { DataTree } from './data-tree.js';
import { type Clock, Leader } from './leader.js';
import { logRecordBytes } from './log-record.js';
import { type Limits, Server } from './server.js';
import type { Transaction } from './transaction.js';

const SERVER_ID = 1;

/** An ensemble of one: a server and its leader, with every transaction committed at once. */
export class Standalone {
  readonly server: Server;
  /** The size of the largest record that a real server would have written to its log. */
  largestRecordBytes = 0;
  readonly #leader: Leader;

  constructor(tree: DataTree, clock: Clock, limits: Limits) {
    const leader = new Leader(tree.copy(), clock);
    // As in ZooKeeper, ids start from the time, so that a restarted server repeats none.
    let lastSessionId =
      (BigInt(SERVER_ID) << 56n) | BigInt.asUintN(56, BigInt(clock.wall()) << 16n);
    this.#leader = leader;
    this.server = new Server({
      id: SERVER_ID,
      tree,
      limits,
      newSessionId: () => ++lastSessionId,
      upstream: {
        submit: (submission) => this.#commit(leader.propose(submission)),
        sync: (done) => done(),
        resume: (id, timeoutMs, done) => done(leader.sessions.resume(id, timeoutMs, SERVER_ID)),
        touch: (id, timeoutMs) => leader.sessions.touch(id, timeoutMs),
      },
    });
  }

  expireSessions(): void {
    for (const transaction of this.#leader.expireSessions()) this.#commit(transaction);
  }

  reap(neverUsedMs?: number): void {
    for (const transaction of this.#leader.reap(neverUsedMs)) this.#commit(transaction);
  }

  #commit(transaction: Transaction): void {
    const bytes = logRecordBytes(transaction, this.server.tree);
    this.largestRecordBytes = Math.max(this.largestRecordBytes, bytes);
    this.server.commit(transaction);
  }
}
