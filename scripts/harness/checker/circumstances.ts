import { CLOCK_JUMP, closesOf, worksOf, type EntryOf, type History } from '../history.js';
import { overlap } from '../spans.js';

type Scoped = Pick<EntryOf<'work'>, 'process' | 'scopes'>;

/** The faults that a worker does not feel as a delay or a loss. */
const GENTLE = /^(abort|resign|close|ask|skip|pause (queue|schedule))/;
/** For how many session timeouts after its end a fault can still be felt. */
const AFTERMATH = 2;

/** The target of the faults that a process suffers. */
const workerOf = (process: string): string => `worker ${parseInt(process)}`;

/** What else was going on at some moment of a history, which may excuse or accuse. */
export class Circumstances {
  readonly #history: History;
  readonly #forcedAt = new Map<string, number>();
  readonly #closedAt: Map<string, number>;

  constructor(history: History) {
    this.#history = history;
    for (const { expired = [], deleted, from } of history.faults) {
      for (const key of deleted ? [deleted] : expired) {
        this.#forcedAt.set(key, Math.min(from, this.#forcedAt.get(key) ?? Infinity));
      }
    }
    this.#addHoldsWithLaterTokens(history);
    const closes = closesOf(history.entries);
    this.#closedAt = new Map(
      closes.map(({ process, scope, from }) => [`${process} ${scope}`, from]),
    );
  }

  /** A lock node that was alone in its directory may have the directory's `pzxid` as its token. */
  #addHoldsWithLaterTokens({ entries, faults }: History): void {
    const works = worksOf(entries);
    const tokens = new Set(works.map(({ token }) => token));
    for (const { deleted, deletedNode: node, from } of faults) {
      if (!deleted || !node || tokens.has(deleted)) continue;
      const [holder] = works
        .filter(
          ({ session, resource }) =>
            session === node.session && node.path.includes(`/${resource}/`),
        )
        .filter(({ token, to = Infinity }) => BigInt(token) > BigInt(deleted) && to >= from)
        .filter((work) => work.from <= from);
      if (holder) this.#forcedAt.set(holder.token, from);
    }
  }

  /** When its session was ended or its node deleted from outside, which no holder can foresee. */
  forcedAt({ session, token = '' }: { session: string; token?: string }): number {
    return Math.min(...[session, token].map((key) => this.#forcedAt.get(key) ?? Infinity));
  }

  /** When the first `close` that concerns it was called. */
  closedAt({ process, scopes }: Scoped): number {
    return Math.min(...scopes.map((each) => this.#closedAt.get(`${process} ${each}`) ?? Infinity));
  }

  /** Whether its server answered, but slowly, at some time between these. */
  isSlowed(process: string, from: number, to: number): boolean {
    // The history does not say which server a process uses, so any that lags counts.
    const slows = ({ kind, target }: History['faults'][number]): boolean =>
      kind === 'lag' || (/^(throttle|delay)$/.test(kind) && target === workerOf(process));
    return this.#history.faults.some((each) => slows(each) && each.from <= to && each.to >= from);
  }

  /** For how long between these times its machine was suspended, which its timers do not count. */
  suspendedMs(process: string, from: number, to: number): number {
    return this.#msUnder(['suspend'], process, from, to);
  }

  /** For how long between these times it ran no code, and so could send no request. */
  stoppedMs(process: string, from: number, to: number): number {
    return this.#msUnder(['suspend', 'pause', 'block'], process, from, to);
  }

  #msUnder(kinds: string[], process: string, from: number, to: number): number {
    return this.#history.faults
      .filter(({ kind, target }) => kinds.includes(kind) && target === workerOf(process))
      .reduce(
        (sum, each) => sum + Math.max(0, Math.min(each.to, to) - Math.max(each.from, from)),
        0,
      );
  }

  /** Whether a server had a fault between these times, which can bring a new quorum leader. */
  hasServerFault(from: number, to: number): boolean {
    return this.#history.faults.some(
      (each) => each.target.startsWith('server') && each.from <= to && each.to >= from,
    );
  }

  /** Whether the servers' clock was wrong at some time between these. */
  hasClockJump(from = -Infinity, to = Infinity): boolean {
    return this.#history.faults.some(
      (each) => each.kind === CLOCK_JUMP && overlap(each, { from, to }),
    );
  }

  /** Whether nothing at all can have delayed the process between these times. */
  isUndisturbed(process: string, from: number, to: number): boolean {
    const { plan, faults } = this.#history;
    const since = from - AFTERMATH * plan.sessionTimeoutMs;
    const isFelt = (target: string): boolean =>
      !target.startsWith('worker') || target === workerOf(process);
    return (
      plan.isSimulated &&
      !faults.some(
        (each) =>
          each.from <= to && each.to >= since && isFelt(each.target) && !GENTLE.test(each.kind),
      )
    );
  }
}
