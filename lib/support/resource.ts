import { type Observable, takeUntil } from 'rxjs';
import { ClosedError } from '../errors.js';
import { checkInteger, checkOptions } from './checks.js';
import { Closeable } from './closeable.js';
import { ErrorStream, type Report, warn } from './error-stream.js';
import { Lifetime } from './lifetime.js';
import { Scope } from './scope.js';

/**
 * The options of `close`, on a client or a recipe.
 *
 * @category Clients
 */
export interface CloseOptions {
  /**
   * How long to wait for running callbacks, in milliseconds from this call. With 0, `close` does
   * not wait for them. By default each has the `drainMs` of its recipe.
   */
  drainMs?: number;
}

/**
 * The parent of a resource. The resource ends with its owner, is drained when the owner closes, and
 * passes it the errors that nobody subscribes to.
 */
export interface Owner {
  readonly lifetime: Lifetime;
  readonly scope: Scope;
  readonly report: Report;
}

/**
 * The base of the long-lived objects, which have `close` and `errors$`. A resource ends when it or its
 * owner is closed.
 */
export abstract class Resource extends Closeable {
  /**
   * @internal Ends once `close` has waited for the running callbacks, just before it releases
   * everything.
   */
  readonly lifetime: Lifetime;
  /** @internal */
  readonly report: Report;
  readonly #owner: Owner | undefined;
  readonly #errors: ErrorStream;
  readonly #name: string;
  readonly #path: string | undefined;
  #scope: Scope | undefined;

  /** @internal `name` starts a sentence, as in "The latch on /leader". */
  constructor(owner: Owner | undefined, name: string, path?: string) {
    super();
    this.#owner = owner;
    this.lifetime = new Lifetime(owner && [owner.lifetime]);
    this.#errors = new ErrorStream(owner?.report ?? warn);
    this.report = this.#errors.report;
    this.#name = name;
    this.#path = path;
  }

  /**
   * Emits background errors, which no call can throw. While nobody subscribes, they go to the
   * `errors$` of the object that this one was made from, and finally to `process.emitWarning`. It
   * never fails, and completes when this object is closed.
   */
  get errors$(): Observable<Error> {
    return this.#errors.errors$.pipe(takeUntil(this.lifetime.ended$));
  }

  /** @internal The scope is made on demand, because most resources run no callbacks. */
  get scope(): Scope {
    return (this.#scope ??= new Scope(this.#owner?.scope, this.lifetime));
  }

  /**
   * Closes the object: it starts no new callback, waits for the running ones, and then releases
   * everything. Inside such a callback, write `void x.close()`, or the callback would wait for
   * itself. A second call waits for the first, and can shorten the wait with a smaller `drainMs`.
   *
   * @returns A promise that resolves once the object is closed.
   * @throws `InvalidOptionError` if an option is wrong.
   * @throws The error of a release that fails, such as `NoAuthError` if an ACL forbids deleting a
   * node.
   */
  override async close(options: CloseOptions = {}): Promise<void> {
    const { drainMs } = checkOptions(options, ['drainMs']);
    if (drainMs !== undefined) checkInteger('drainMs', drainMs, 0);
    const scope = this.#scope;
    if (scope && (drainMs !== undefined || !scope.closing.isOver)) scope.drain(drainMs);
    await super.close();
  }

  /** @internal If no callback is running, the lifetime ends synchronously. */
  protected override async closeOnce(): Promise<void> {
    const scope = this.#scope;
    const reason = (): Error => new ClosedError(`${this.#name} is closed`, { path: this.#path });
    scope?.closing.endLazily(reason);
    while (scope?.isBusy) await scope.drained();
    this.lifetime.endLazily(reason);
    const cleanUps = this.#scope?.cleanUps ?? [];
    // One clean-up may start another.
    for (let pending = cleanUps; pending.length > 0; pending = this.scope.cleanUps) {
      await Promise.allSettled(pending);
    }
    await this.shutDown();
    // A failed clean-up makes `close` reject, except for the client, which has no owner: the end of its
    // session has removed whatever the clean-up could not.
    if (this.#owner && cleanUps.length > 0) await Promise.all(cleanUps);
  }

  protected shutDown(): Promise<void> {
    return Promise.resolve();
  }
}
