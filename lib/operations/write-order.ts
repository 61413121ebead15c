import type { Stat } from '../node.js';

interface Lane {
  turns: number;
  unfinished: number;
  /** How many writes are waiting for their turn or taking it. */
  careful: number;
  /** Settles when every write started so far has. */
  allDone: Promise<unknown>;
  /** Settles when every request sent ahead of its turn has been answered. */
  hastyAnswered?: Promise<unknown>;
  newestSuccess?: { turn: number; stat: Stat };
}

const ignore = (): void => {};

/** Makes the writes to one path take effect in the order in which they were started. */
export class WriteOrder {
  readonly #lanes = new Map<string, Lane>();

  /** Runs `write` after all earlier writes to the path have ended, and before any later starts. */
  inTurn<T>(path: string, write: () => Promise<T>): Promise<T> {
    return this.#enter(path, (lane) => carefully(lane, lane.unfinished > 1, lane.allDone, write));
  }

  /**
   * For overwrites. While all goes well they are sent at once, as a connection keeps their order.
   * If `hasty` resolves `undefined`, `write` runs in turn, unless a later overwrite has succeeded
   * by then: that one wins, and this one counts as applied just before it.
   */
  overwrite(
    path: string,
    hasty: () => Promise<Stat | undefined>,
    write: () => Promise<Stat>,
  ): Promise<Stat> {
    return this.#enter(path, async (lane) => {
      const turn = ++lane.turns;
      const earlier = lane.allDone;
      if (lane.careful === 0) {
        const sent = hasty();
        lane.hastyAnswered = sent.then((stat) => {
          if (stat) lane.newestSuccess = { turn, stat };
        }, ignore);
        const stat = await sent;
        if (stat) return stat;
      }
      return carefully(lane, true, earlier, () => {
        const { newestSuccess } = lane;
        return newestSuccess && newestSuccess.turn > turn
          ? Promise.resolve(newestSuccess.stat)
          : write();
      });
    });
  }

  #enter<T>(path: string, start: (lane: Lane) => Promise<T>): Promise<T> {
    const lane = this.#lanes.get(path) ?? {
      turns: 0,
      unfinished: 0,
      careful: 0,
      allDone: Promise.resolve(),
    };
    if (lane.unfinished++ === 0) this.#lanes.set(path, lane);
    const earlier = lane.allDone;
    const result = start(lane);
    const leave = (): Promise<unknown> => {
      if (--lane.unfinished === 0) this.#lanes.delete(path);
      return earlier;
    };
    lane.allDone = result.then(leave, leave);
    return result;
  }
}

async function carefully<T>(
  lane: Lane,
  mustWait: boolean,
  earlier: Promise<unknown>,
  write: () => Promise<T>,
): Promise<T> {
  lane.careful++;
  try {
    if (mustWait) await Promise.all([earlier, lane.hastyAnswered]);
    return await write();
  } finally {
    lane.careful--;
  }
}
