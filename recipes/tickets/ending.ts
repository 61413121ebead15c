/**
 * A signal that runs `check` whenever it is asked. After a pause, the timer that would abort it is
 * still waiting in the event loop, behind the very code that asks.
 */
function checkedSignal({ signal }: AbortController, check: () => unknown): AbortSignal {
  const checked = (key: 'aborted' | 'reason') => (): unknown => {
    check();
    return Reflect.get(AbortSignal.prototype, key, signal);
  };
  const throwIfAborted = (): void => {
    if (signal.aborted) throw signal.reason;
  };
  return Object.defineProperties(signal, {
    aborted: { get: checked('aborted') },
    reason: { get: checked('reason') },
    throwIfAborted: { value: throwIfAborted },
  });
}

/**
 * Something that ends once, for a reason. Its `AbortSignal` is made only on demand: on Node 20,
 * making and aborting one costs about as much as a request.
 */
export class Ending {
  readonly #check: (() => unknown) | undefined;
  readonly #listeners = new Set<(reason: unknown) => void>();
  #ended: { reason: unknown } | undefined;
  #controller: AbortController | undefined;

  /** `check` runs before each answer, and may call `end`. */
  constructor(check?: () => unknown) {
    this.#check = check;
  }

  get isOver(): boolean {
    if (!this.#ended) this.#check?.();
    return this.#ended !== undefined;
  }

  get reason(): unknown {
    return this.isOver ? this.#ended?.reason : undefined;
  }

  get signal(): AbortSignal {
    if (this.#controller) return this.#controller.signal;
    const controller = (this.#controller = new AbortController());
    if (this.#ended) controller.abort(this.#ended.reason);
    return this.#check ? checkedSignal(controller, () => this.isOver) : controller.signal;
  }

  throwIfOver(): void {
    if (this.isOver) throw this.reason;
  }

  /** Returns a function that stops listening. */
  onEnd(listener: (reason: unknown) => void): () => void {
    if (this.#ended) listener(this.#ended.reason);
    else this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  end(reason: unknown): void {
    if (this.#ended) return;
    this.#ended = { reason };
    // First, so that code which a listener calls cannot find the signal still open.
    this.#controller?.abort(reason);
    for (const listener of this.#listeners) listener(reason);
    this.#listeners.clear();
  }
}
