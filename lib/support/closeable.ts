/** A base class for objects that work with `await using`, and that may be closed more than once. */
export abstract class Closeable implements AsyncDisposable {
  #closing: Promise<void> | undefined;

  /** @internal */
  get isClosed(): boolean {
    return this.#closing !== undefined;
  }

  /**
   * Closes the object. A second call waits for the first.
   *
   * @returns A promise that resolves once the object is closed.
   * @throws The error of its clean-up, if that fails.
   */
  close(): Promise<void> {
    if (this.#closing) return this.#closing;
    // `#closing` is set before the work starts, because that work calls subscribers, which may call
    // `close` again.
    let settle: (closing: Promise<void>) => void = () => {};
    this.#closing = new Promise((resolve) => (settle = resolve));
    settle(this.closeOnce());
    return this.#closing;
  }

  /**
   * Calls `close`, at the end of an `await using` block.
   *
   * @returns A promise that resolves once the object is closed.
   * @throws The errors of `close`.
   */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  protected closeOnce(): Promise<void> {
    return this.shutDown();
  }

  /** Does the work of closing. It runs once. */
  protected abstract shutDown(): Promise<void>;
}
