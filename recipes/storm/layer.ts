import { type Observable, takeUntil } from 'rxjs';
import type { Closeable } from '../../lib/closeable.js';
import type { ClusterState } from '../../lib/cluster-state.js';
import { WriteOrder } from '../../lib/operations/write-order.js';
import { childPath } from '../../lib/paths.js';
import { ErrorStream } from '../support/error-stream.js';
import { Lifetime } from '../support/lifetime.js';

/** What the parts of one `StormClusterState` share, and what its `close` has to undo. */
export class Layer {
  readonly root: string;
  readonly lifetime = new Lifetime();
  readonly errors = new ErrorStream();
  /** The ephemeral records written, each with its latest write. */
  readonly ephemerals = new Map<string, Promise<unknown>>();
  readonly #state: ClusterState;
  readonly #order = new WriteOrder();
  readonly #started = new Set<Pick<Closeable, 'close'>>();

  constructor(state: ClusterState, root: string) {
    this.#state = state;
    this.root = root;
    this.watch(() => state.connection$).subscribe({ complete: () => this.#end() });
  }

  /** Throws `ClosedError` after `close`. */
  get state(): ClusterState {
    this.lifetime.signal.throwIfAborted();
    return this.#state;
  }

  /** The place of one of the layer's own subtrees, which no collection's name can be. */
  ownPath(name: string): string {
    return childPath(this.root, `@${name}`);
  }

  /** A stream that completes on `close`. */
  watch<T>(source: (state: ClusterState) => Observable<T>): Observable<T> {
    return source(this.#state).pipe(takeUntil(this.lifetime.ended$));
  }

  /** Starts the writes to one record in the order of their calls, however long each takes to prepare. */
  async inOrder<P>(
    path: string,
    prepare: () => P | Promise<P>,
    write: (state: ClusterState, prepared: P) => Promise<unknown>,
  ): Promise<void> {
    const { sent } = await this.#order.inTurn(path, async () => {
      const prepared = await prepare();
      return { sent: write(this.state, prepared) };
    });
    await sent;
  }

  /** Has `close` close it, unless it has ended by then. */
  adopt(started: Pick<Closeable, 'close'>, ended: Promise<unknown>): void {
    const forget = (): unknown => this.#started.delete(started);
    this.#started.add(started);
    ended.then(() => started.close()).then(forget, forget);
  }

  async close(): Promise<void> {
    this.#end();
    const outcomes = await Promise.allSettled([
      ...[...this.#started].map((started) => started.close()),
      ...[...this.ephemerals.keys()].map((path) => this.#state.releaseEphemeralNode(path)),
    ]);
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
  }

  #end(): void {
    this.lifetime.end('The StormClusterState');
  }
}
