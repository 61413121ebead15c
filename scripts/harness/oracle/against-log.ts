// The rules that need the servers' log. The log gives the tree at every moment, so each client can be
// judged by itself: its calls must fit into the log in their order, and explain all its changes.
import type { LoggedChange } from '../history.js';
import { APPLIED_AGAIN, APPLIED_THOUGH_FAILED, checkAppearances } from './appearances.js';
import {
  type Finding,
  isSameAnswer,
  isServed,
  type Made,
  mayBeApplied,
  partsOf,
  tagOf,
} from './calls.js';
import { describeChange } from './describe.js';
import {
  type Answer,
  type ApiCall,
  apply,
  type Change,
  directory,
  EMPTY_TREE,
  isRead,
  run,
  type Tree,
} from './model.js';

/** How far a client's calls have got. A position is a number of changes of the log. */
interface Progress {
  /** Where its last write, refusal or `sync` took effect. Its own changes up to here are explained. */
  readonly written: number;
  /** What its last read saw. That may be further, as a read may be answered after later writes. */
  readonly read: number;
}

/** `calls` are one client's in one program, and `log` has every change of that program. */
export function checkAgainstLog(calls: Made[], log: LoggedChange[]): Finding[] {
  const appearances = log.flatMap((change, position) => {
    const tag = tagOf(change);
    return tag ? { tag, place: BigInt(position) } : [];
  });
  // These two name the commonest faults exactly. The search would only say where it got stuck.
  const findings = [...checkAppearances(calls, appearances), ...checkDeletes(calls, log)];
  return findings.length > 0 ? findings : new Fit(calls, log).check();
}

/** A delete leaves no tag, but each in the log needs a call of its own that was then under way. */
function* checkDeletes(calls: Made[], log: LoggedChange[]): Generator<Finding> {
  const deletes = calls.flatMap((made) =>
    partsOf(made.call).flatMap((part) => (part.type === 'delete' ? { made, path: part.path } : [])),
  );
  const unused = new Set(deletes.filter(({ made }) => mayBeApplied(made)));
  for (const { type, path, worker, at } of log) {
    if (type !== 'delete' || worker !== calls[0]?.worker) continue;
    const suspects = deletes.filter((each) => each.path === path && each.made.from <= at);
    const cause = suspects.find(
      (each) => unused.has(each) && !(isServed(each.made) && each.made.to < at),
    );
    if (cause) unused.delete(cause);
    const made = suspects.at(-1)?.made;
    if (cause || !made) continue;
    yield {
      rule: 'once',
      made,
      problem: mayBeApplied(made) ? APPLIED_AGAIN : APPLIED_THOUGH_FAILED,
    };
  }
}

/** The search for a place in the log for each call. It follows every way that is still possible. */
class Fit {
  /** The tree at each position. */
  readonly #trees: Tree[] = [EMPTY_TREE];
  readonly #worker: number | undefined;

  constructor(
    private readonly calls: Made[],
    private readonly log: LoggedChange[],
  ) {
    for (const change of log) this.#trees.push(apply(this.#trees.at(-1)!, change, change.zxid));
    this.#worker = calls[0]?.worker;
  }

  check(): Finding[] {
    let ways: Progress[] = [{ written: 0, read: 0 }];
    for (const made of this.calls) {
      const next = ways.flatMap((way) => this.#advance(way, made));
      if (next.length === 0) return [this.#diagnose(made)];
      ways = [...new Map(next.map((way) => [`${way.written} ${way.read}`, way])).values()];
    }
    const extra = Math.max(...ways.map(({ written }) => this.#nextOwn(written)));
    return extra < this.log.length ? [this.#diagnoseExtra(extra)] : [];
  }

  #advance(way: Progress, made: Made): Progress[] {
    // A write whose outcome is unknown may land after `close` has returned.
    if (made.call.type === 'close') return [way];
    if (!isRead(made.call)) {
      return [...this.#placeWrite(way.written, made)].map((written) => ({ ...way, written }));
    }
    if (!isServed(made)) return [way];
    const read = this.#placeRead(way, made);
    return read === undefined ? [] : [{ ...way, read }];
  }

  /**
   * Unless it was repeated, a read passes no later write of its client that changes its answer. The
   * earliest position that fits is the best, as it leaves the most to later reads.
   */
  #placeRead(way: Progress, made: Made): number | undefined {
    const answerAt = (position: number): Answer => run(this.#trees[position]!, made.call).answer;
    const last = made.wasInterrupted
      ? this.log.length
      : this.#nextOwn(way.written, (at) => !isSameAnswer(answerAt(at), answerAt(at + 1)));
    return this.#findMoment(Math.max(way.written, way.read), last, made, -Infinity);
  }

  /**
   * Every position at which the write may have ended. It may first create missing parents one by one,
   * again if others delete them, and whatever then becomes of it.
   */
  *#placeWrite(start: number, made: Made): Generator<number> {
    for (let position = start; ;) {
      const own = this.#nextOwn(position);
      const unchanged = isServed(made) ? this.#findMoment(position, own, made) : position;
      if (unchanged !== undefined) yield unchanged;
      const applied = this.#endOfChanges(own, made);
      if (applied !== undefined) yield applied;
      const change = this.log[own];
      if (!change || change.at < made.from || !isParentFor(made.call, change)) return;
      position = own + 1;
    }
  }

  /** The first position, current between `since` and the answer, at which the call changes nothing. */
  #findMoment(first: number, last: number, made: Made, since = made.from): number | undefined {
    for (let position = first; position <= last; position++) {
      const [before, after] = [this.log[position - 1], this.log[position]];
      if (before && before.at > made.to!) break;
      if (after && after.at < since) continue;
      // Nobody can see into another client's transaction.
      if (before && before.zxid === after?.zxid && before.worker !== this.#worker) continue;
      const { answer, changes } = run(this.#trees[position]!, made.call);
      if (changes.length === 0 && isSameAnswer(answer, made.answer!)) return position;
    }
    return undefined;
  }

  /** The position after the call's changes, if the log has just those from here on, under one zxid. */
  #endOfChanges(position: number, made: Made): number | undefined {
    const first = this.log[position];
    if (!first || !mayBeApplied(made) || first.at < made.from) return undefined;
    const { answer, changes } = run(this.#trees[position]!, made.call, first.zxid);
    if (isServed(made) && (first.at > made.to || !isSameAnswer(answer, made.answer))) {
      return undefined;
    }
    const isLogged = (change: Change, offset: number): boolean => {
      const logged = this.log[position + offset];
      return logged?.zxid === first.zxid && isSameChange(logged, change);
    };
    return changes.length > 0 && changes.every(isLogged) ? position + changes.length : undefined;
  }

  /** The position before the client's next change that is wanted, or the end of the log. */
  #nextOwn(start: number, isWanted: (position: number) => boolean = () => true): number {
    const found = this.log.findIndex(
      (change, position) =>
        position >= start && change.worker === this.#worker && isWanted(position),
    );
    return found < 0 ? this.log.length : found;
  }

  /** A call that would fit somewhere if it were alone is out of order. Any other is wrong. */
  #diagnose(made: Made): Finding {
    const reads = isRead(made.call);
    const fitsAlone =
      this.#findMoment(0, this.log.length, made, reads ? -Infinity : made.from) !== undefined ||
      this.log.some(
        ({ worker }, at) => worker === this.#worker && this.#endOfChanges(at, made) !== undefined,
      );
    if (!fitsAlone) {
      const problem = `is what the model gives at no moment ${reads ? 'before its answer' : 'of the call'}`;
      return { rule: 'result', made, problem };
    }
    const problem = "fits the log only out of the order of its client's calls";
    return { rule: reads ? 'read' : 'call order', made, problem };
  }

  /** For a change of the client's that is left over when all its calls have a place. */
  #diagnoseExtra(position: number): Finding {
    const change = this.log[position]!;
    const what = `the change "${describeChange(change)}"`;
    const made = this.calls.find(
      (each) => isParentFor(each.call, change) || this.#endOfChanges(position, each) !== undefined,
    );
    if (made) return { rule: 'call order', made, problem: `made ${what} out of turn, or again` };
    const problem = `is its client's last call, and none explains ${what}`;
    return { rule: 'once', made: this.calls.at(-1)!, problem };
  }
}

function isSameChange(a: Change, b: Change): boolean {
  return a.type === b.type && a.path === b.path && a.data === b.data && a.acl === b.acl;
}

/** A transaction's missing parents are not among these, as they must share its zxid. */
function isParentFor(call: ApiCall, change: Change): boolean {
  const creates =
    call.type === 'create' ||
    call.type === 'mkdirs' ||
    (call.type === 'setData' && call.version === undefined);
  return (
    creates &&
    call.path.startsWith(`${change.path}/`) &&
    isSameChange(change, directory(change.path))
  );
}
