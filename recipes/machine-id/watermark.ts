import { asError } from '../../lib/errors.js';
import { ClockSkewError, LocalStateError } from './errors.js';
import type { Instance } from './instance.js';
import type { LocalStateStorage } from './local-state.js';

/** One instance's local state. Its failures are reported, once in a row, and stop nothing. */
export class Watermark {
  #lastSeenAt = 0;
  #isFailing = false;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly storage: LocalStateStorage,
    private readonly namespace: string,
    private readonly instance: Instance,
    private readonly report: (error: Error) => void,
  ) {}

  /** The floor that the last run left. It also reports a clock that has gone back since. */
  async load(): Promise<number> {
    const state = await this.#attempt('read', () =>
      this.storage.get(this.namespace, this.instance),
    );
    this.#isFailing = false;
    const backMs = (state?.lastSeenAt ?? 0) - Date.now();
    if (backMs > 0) {
      const message = `The clock is ${backMs} ms behind the last run of ${this.instance.instanceId}`;
      this.report(new ClockSkewError(`${message}; ids count on from where that run stopped`));
    }
    return state?.reservedUntil ?? 0;
  }

  async save(machineId: number, reservedUntil: number): Promise<void> {
    const lastSeenAt = (this.#lastSeenAt = Math.max(this.#lastSeenAt, Date.now()));
    await this.#attempt('write', () =>
      this.storage.set(this.namespace, this.instance, { machineId, reservedUntil, lastSeenAt }),
    );
  }

  async remove(): Promise<void> {
    await this.#attempt('remove', () => this.storage.remove(this.namespace, this.instance));
  }

  /** One at a time, so that an older state cannot replace a newer. */
  #attempt<T>(verb: string, work: () => Promise<T>): Promise<T | undefined> {
    const done = this.#queue.then(work).then(
      (result) => {
        this.#isFailing = false;
        return result;
      },
      (cause: unknown) => {
        const what = `Cannot ${verb} the local state of ${this.instance.instanceId}`;
        const error = new LocalStateError(`${what}: ${asError(cause).message}`, { cause });
        if (!this.#isFailing) this.report(error);
        this.#isFailing = true;
        return undefined;
      },
    );
    this.#queue = done;
    return done;
  }
}
