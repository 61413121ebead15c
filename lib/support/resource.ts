import { type Observable, takeUntil } from 'rxjs';
import { ClosedError } from '../errors.js';
import { checkInteger, checkOptions } from './checks.js';
import { Closeable } from './closeable.js';
import { ErrorStream, type Report, warn } from './error-stream.js';
import { Lifetime } from './lifetime.js';
import { Scope } from './scope.js';

export interface CloseOptions {
  /** How long running callbacks may take. By default each has the `drainMs` of its recipe. */
  drainMs?: number;
}

/** What a resource ends with, is drained by, and passes its unobserved errors to. */
export interface Owner {
  readonly lifetime: Lifetime;
  readonly scope: Scope;
  readonly report: Report;
}

/** A long-lived object. It ends when it or its owner is closed. */
export abstract class Resource extends Closeable {
  /** @internal Ends with the last step of `close`. */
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
   * Errors that have no caller to go to. While nobody subscribes, they go to the `errors$` of
   * whatever this was made from, and in the end to `process.emitWarning`.
   */
  get errors$(): Observable<Error> {
    return this.#errors.errors$.pipe(takeUntil(this.lifetime.ended$));
  }

  /** @internal Made on demand, as most resources run nothing. */
  get scope(): Scope {
    return (this.#scope ??= new Scope(this.#owner?.scope, this.lifetime));
  }

  /**
   * Starts nothing new, waits for the callbacks that are running, and then releases everything.
   * Inside such a callback, write `void x.close()`. A second call can shorten the wait.
   */
  override async close(options: CloseOptions = {}): Promise<void> {
    const { drainMs } = checkOptions(options, ['drainMs']);
    if (drainMs !== undefined) checkInteger('drainMs', drainMs, 0);
    const scope = this.#scope;
    if (scope && (drainMs !== undefined || !scope.closing.isOver)) scope.drain(drainMs);
    await super.close();
  }

  /** @internal With nothing running, the lifetime has ended by the time that this returns. */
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
    // The client has no owner. The end of its session has removed what a clean-up could not.
    if (this.#owner && cleanUps.length > 0) await Promise.all(cleanUps);
  }

  protected shutDown(): Promise<void> {
    return Promise.resolve();
  }
}
