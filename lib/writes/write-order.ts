import type { Stat } from '../protocol/node.js';
import { Notifier } from '../support/waiting.js';
import { PathMap } from './path-map.js';

/** The unfinished writes to one path. */
interface Lane {
  unfinished: number;
  /** How many of them run one at a time, as opposed to pipelined. */
  queued: number;
  /** Resolves when every write started so far has ended. */
  allDone: Promise<unknown> | undefined;
  started: number;
  /** Overwrites that were sent without waiting for earlier ones. */
  pipelined: number;
  pipelineEmptied?: Notifier;
  newestSuccess?: { number: number; stat: Stat };
}

/** `unblock` lets later writes start before this one has ended. */
export type Write<T> = (unblock: () => void) => Promise<T>;

/** Makes the writes to one path take effect in the order in which they were started. */
export class WriteOrder {
  readonly #lanes = new PathMap<Lane>();
  /** By root, the end of the latest write to a whole subtree. */
  readonly #subtrees = new PathMap<Promise<unknown>>();

  isBusy(path: string): boolean {
    return this.#lanes.has(path) || this.#subtrees.valuesAbove(path).length > 0;
  }

  /** Runs `write` after all earlier writes to the paths have ended, and before any later starts. */
  enqueue<T>(paths: string | readonly string[], write: Write<T>): Promise<T> {
    const keys = typeof paths === 'string' ? [paths] : [...new Set(paths)];
    const earlier = keys.flatMap((path) => this.#earlierThan(path));
    const { done, end } = completion();
    const lanes = keys.map((path) => this.#enter(path, done));
    for (const lane of lanes) lane.queued++;
    let hasEnded = false;
    return after(earlier, write, () => {
      if (hasEnded) return;
      hasEnded = true;
      lanes.forEach((lane, index) => {
        lane.queued--;
        this.#leave(keys[index] as string, lane);
      });
      end();
    });
  }

  /** As `enqueue`, for a path and everything below it. */
  enqueueSubtree<T>(root: string, write: () => Promise<T>): Promise<T> {
    const earlier = this.#subtrees.valuesAbove(root);
    // Later writes wait for this one, which waits for these, so they need no entries any more.
    for (const path of this.#subtrees.keysWithin(root)) {
      earlier.push(this.#subtrees.get(path) as Promise<unknown>);
      this.#subtrees.delete(path);
    }
    for (const path of this.#lanes.keysWithin(root)) {
      earlier.push(this.#lanes.get(path)?.allDone as Promise<unknown>);
      this.#lanes.delete(path);
    }
    const { done, end } = completion();
    this.#subtrees.set(root, done);
    return after(earlier, write, () => {
      if (this.#subtrees.get(root) === done) this.#subtrees.delete(root);
      end();
    });
  }

  /**
   * For unconditional overwrites, which need not wait for each other, as a connection keeps their
   * order. If `send` resolves `undefined`, `write` runs after the earlier writes, unless a later
   * overwrite has succeeded by then: that one wins, and this one counts as applied just before it.
   */
  async overwrite(
    path: string,
    send: () => Promise<Stat | undefined>,
    write: () => Promise<Stat>,
  ): Promise<Stat> {
    if (this.#lanes.get(path)?.queued || this.#subtrees.valuesAbove(path).length > 0) {
      return this.enqueue(path, write);
    }
    const earlier = this.#lanes.get(path)?.allDone;
    const { done, end } = completion();
    const lane = this.#enter(path, done);
    const number = ++lane.started;
    try {
      let stat;
      lane.pipelined++;
      try {
        stat = await send();
      } finally {
        if (--lane.pipelined === 0) lane.pipelineEmptied?.notify();
      }
      if (!stat) return await repeatInOrder(lane, number, earlier, write);
      lane.newestSuccess = { number, stat };
      return stat;
    } finally {
      this.#leave(path, lane);
      end();
    }
  }

  #earlierThan(path: string): Promise<unknown>[] {
    const allDone = this.#lanes.get(path)?.allDone;
    const subtrees = this.#subtrees.valuesAbove(path);
    return allDone ? [allDone, ...subtrees] : subtrees;
  }

  #enter(path: string, done: Promise<unknown>): Lane {
    let lane = this.#lanes.get(path);
    if (!lane) {
      lane = { unfinished: 0, queued: 0, allDone: undefined, started: 0, pipelined: 0 };
      this.#lanes.set(path, lane);
    }
    lane.unfinished++;
    lane.allDone = lane.allDone?.then(() => done) ?? done;
    return lane;
  }

  #leave(path: string, lane: Lane): void {
    if (--lane.unfinished === 0 && this.#lanes.get(path) === lane) this.#lanes.delete(path);
  }
}

function completion(): { done: Promise<void>; end: () => void } {
  let end!: () => void;
  const done = new Promise<void>((resolve) => (end = resolve));
  return { done, end };
}

async function after<T>(earlier: Promise<unknown>[], write: Write<T>, end: () => void): Promise<T> {
  try {
    if (earlier.length > 0) await Promise.all(earlier);
    return await write(end);
  } finally {
    end();
  }
}

async function repeatInOrder(
  lane: Lane,
  number: number,
  earlier: Promise<unknown> | undefined,
  write: () => Promise<Stat>,
): Promise<Stat> {
  lane.queued++;
  try {
    await earlier;
    while (lane.pipelined > 0) await (lane.pipelineEmptied ??= new Notifier()).wait();
    const { newestSuccess } = lane;
    return newestSuccess && newestSuccess.number > number ? newestSuccess.stat : await write();
  } finally {
    lane.queued--;
  }
}
