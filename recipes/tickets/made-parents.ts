import { clearInterval, setInterval } from 'node:timers';
import {
  BadVersionError,
  ignoring,
  type Internals,
  NoAuthError,
  NoNodeError,
  NotEmptyError,
  OutcomeUnknownError,
  parentPath,
  type Session,
} from '../../lib/index.js';
import { NodeGuard } from './node-guard.js';
import { Roster } from './roster.js';

/** A parent that others keep using is tried at sweeps 2, 4, 8…, and then left to them. */
const MOST_SWEEPS = 256;

interface Made {
  guard: NodeGuard;
  session: Session;
  /** Whether a read has shown it to be as it was made. */
  isUntouched: boolean;
  /** Sweeps since a ticket was last created below it. */
  idleSweeps: number;
}

const instances = new WeakMap<Internals, MadeParents>();

/**
 * The directories that one client created for its tickets. It removes them once they are idle, and
 * when it closes. They are not containers, which the server would delete with any data in them.
 */
export class MadeParents {
  readonly #made = new Map<string, Made>();
  #timer: NodeJS.Timeout | undefined;

  private constructor(private readonly internals: Internals) {
    internals.closing.onEnd(() => {
      clearInterval(this.#timer);
      this.#remove([...this.#made.keys()]);
    });
  }

  static of(internals: Internals): MadeParents {
    let parents = instances.get(internals);
    if (!parents) instances.set(internals, (parents = new MadeParents(internals)));
    return parents;
  }

  /** The server removes a container by itself, but too late for a parent of ours above it. */
  add(path: string, isContainer: boolean): void {
    if (path === '/' || this.internals.closing.isOver) return;
    if (isContainer && !this.#made.has(parentPath(path))) return;
    this.#watch(path, 0);
    this.#timer ??= setInterval(() => this.#sweep(), this.internals.session.timeoutMs / 2).unref();
  }

  /** A lock that is in use keeps its directory, which saves each cycle several round trips. */
  touch(path: string): void {
    const made = this.#made.get(path);
    if (made) made.idleSweeps = 0;
  }

  /** Only a watch can tell our empty node from another's at the same path, which is at version 0 too. */
  #watch(path: string, idleSweeps: number): void {
    const { session } = this.internals;
    this.#forget(path);
    const guard = new NodeGuard(this.internals, session, path, {
      seen: (stat) => {
        made.isUntouched = stat?.version === 0 && stat.aversion === 0 && stat.dataLength === 0;
        if (!made.isUntouched) this.#forget(path);
      },
      gone: () => this.#forget(path),
      failed: () => (made.isUntouched = false),
    });
    const made: Made = { guard, session, isUntouched: false, idleSweeps };
    this.#made.set(path, made);
  }

  #forget(path: string): void {
    this.#made.get(path)?.guard.stop();
    this.#made.delete(path);
  }

  #sweep(): void {
    const { session } = this.internals;
    if (!session.isConnected) return;
    const due = new Set<string>();
    for (const [path, made] of [...this.#made]) {
      if (made.session !== session) this.#watch(path, 0);
      else if (Roster.isOpen(session, path)) made.idleSweeps = 0;
      else if (++made.idleSweeps > 1 && Number.isInteger(Math.log2(made.idleSweeps))) {
        for (let above = path; this.#made.has(above); above = parentPath(above)) due.add(above);
      }
    }
    this.#remove([...due]);
    const hasChild = new Set([...this.#made.keys()].map(parentPath));
    for (const [path, made] of this.#made) {
      if (hasChild.has(path)) made.idleSweeps = 0;
      else if (made.idleSweeps > MOST_SWEEPS) this.#forget(path);
    }
    if (this.#made.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  /** The deepest first. The server refuses a node that has gained data or children. */
  #remove(paths: string[]): void {
    for (const path of paths.sort((a, b) => b.length - a.length)) {
      const made = this.#made.get(path);
      if (!made?.isUntouched || !made.guard.isCurrent) continue;
      const inUse = ignoring(NotEmptyError, BadVersionError, NoAuthError);
      const removal = made.session.deleteNode(path, 0).catch(inUse);
      void this.internals.inBackground(removal.catch(ignoring(NoNodeError, OutcomeUnknownError)));
    }
  }
}
