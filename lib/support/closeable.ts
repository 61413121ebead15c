/** Whatever extends this works with `await using`, and may be closed twice. */
export abstract class Closeable implements AsyncDisposable {
  #closing: Promise<void> | undefined;

  /** @internal */
  get isClosed(): boolean {
    return this.#closing !== undefined;
  }

  /** A second call waits for the first. */
  close(): Promise<void> {
    if (this.#closing) return this.#closing;
    // Set before the work starts, which calls subscribers, and one of them may close again.
    let settle: (closing: Promise<void>) => void = () => {};
    this.#closing = new Promise((resolve) => (settle = resolve));
    settle(this.closeOnce());
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  protected closeOnce(): Promise<void> {
    return this.shutDown();
  }

  /** Runs once. */
  protected abstract shutDown(): Promise<void>;
}
