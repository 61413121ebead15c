import { now } from './history.js';
import type { Recorder } from './recorder.js';

interface Closeable {
  close(): Promise<void>;
}

/** The client, the layer or a recipe, as something that is closed. It records its `close`. */
export class Scope {
  #onClose!: () => void;
  /** Its own name and those of its parents, whose `close` also closes it. */
  readonly names: string[];
  /** Resolves at its own `close`, and not at a parent's. */
  readonly closeCalled = new Promise<void>((resolve) => (this.#onClose = resolve));
  #owned: Closeable | undefined;
  #closing: Promise<void> | undefined;
  #closingSince = Infinity;

  constructor(
    readonly name: string,
    private readonly recorder: Recorder,
    private readonly parent?: Scope,
  ) {
    this.names = [name, ...(parent?.names ?? [])];
  }

  /** When `close` was first called on it or on a parent. `Infinity` until then. */
  get closingSince(): number {
    return Math.min(this.#closingSince, this.parent?.closingSince ?? Infinity);
  }

  get isClosing(): boolean {
    return this.closingSince < Infinity;
  }

  get isOpen(): boolean {
    return this.#owned !== undefined && !this.isClosing;
  }

  /** Says what `close` is to close. */
  own<T extends Closeable>(owned: T): T {
    return (this.#owned = owned);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  async #close(): Promise<void> {
    const { recorder, name: scope } = this;
    if (!this.#owned) return;
    recorder.sample();
    const from = (this.#closingSince = now());
    recorder.write({ type: 'close', scope, from });
    this.#onClose();
    const error = await this.#owned.close().then(() => undefined, String);
    recorder.write({ type: 'close', scope, from, to: now(), error });
  }
}
