import { catchError, EMPTY, type Observable, Subject, switchMap, take, takeUntil, tap } from 'rxjs';
import { CacheFile } from './cache-file.js';
import { CacheSaver } from './cache-saver.js';
import { checkNonEmpty } from './checks.js';
import type { ConnectionState } from './diagnostics.js';
import type { Report } from './error-stream.js';
import { frozen } from './isolate.js';
import { type Cancellation, throwIfEnded } from './lifetime.js';
import { joinChanges, type NodeChanges, reduceToChanges } from './node-changes.js';
import { type Owner, Resource } from './resource.js';
import { abortable, firstValue, Notifier, type WaitOptions } from './waiting.js';

/** How long a cache with a file waits for a server, before it starts from the file. */
const MAX_WAIT_FOR_SERVER_MS = 2000;

/**
 * The option with which a cache can start during an outage.
 *
 * @category Watches and caches
 */
export interface CacheFileOptions {
  /**
   * The path of a local file in which the cache saves its contents, unencrypted. If the cache has
   * not been loaded from a server within two seconds, it starts from that file, with `isStale`
   * true, and catches up later. By default there is no file.
   */
  file?: string;
}

/**
 * What one change of a cache did. The lists have ids for a collection, and paths for a tree.
 *
 * @category Watches and caches
 */
export interface CacheChanges {
  /** The entries that are new. */
  readonly added: readonly string[];
  /** The entries whose data has changed. */
  readonly changed: readonly string[];
  /** The entries that have gone. */
  readonly removed: readonly string[];
}

/** Where a cache gets its nodes from. */
export interface CacheSource extends CacheFileOptions {
  readonly chroot: string;
  readonly connection$: Observable<ConnectionState>;
  /** The client's `ready`, which rejects if the servers refuse its first connection. */
  readonly ready: (options: WaitOptions) => Promise<void>;
  /** Describes which of the nodes below its path the cache holds. It is stored in the file. */
  readonly holds: string;
  /** Watches the nodes. The first value has all of them, as they are after the subscription. */
  readonly watch: (onUnreadable: Report) => Observable<NodeChanges>;
}

/** How far a cache has caught up since the client's connection last changed. */
interface Progress {
  readonly connection: ConnectionState;
  /** The watch has read every node through a quorum. */
  isRead: boolean;
  /** The cache shows the result. */
  isShown: boolean;
}

/**
 * The base class of the in-memory caches, {@link TreeCache} and {@link CollectionCache}, which a
 * watch keeps up to date. During an outage a cache has the last known values.
 *
 * @category Watches and caches
 */
export abstract class Cache extends Resource {
  /** The path of the node at the root of what is cached. */
  readonly path: string;
  readonly #changes = new Subject<CacheChanges>();
  readonly #arrivals = new Notifier();
  /** What the watch has delivered, and the cache does not show yet. */
  #pending: NodeChanges | undefined;
  #progress: Progress = { connection: 'connecting', isRead: false, isShown: false };
  #saver: CacheSaver | undefined;
  /** False while the cache may show data from the file, or from a read-only server. */
  #maySave = false;
  #isLoaded = false;

  /** @internal */
  protected constructor(owner: Owner, path: string) {
    super(owner, `The cache of ${path}`, path);
    this.path = path;
  }

  /**
   * Emits after each change of the cache, and says what was added, changed and removed. It never
   * fails. It completes when the cache is closed, or when the cache has failed, whose error goes to
   * `errors$`.
   */
  get changes$(): Observable<CacheChanges> {
    return this.#changes.pipe(takeUntil(this.lifetime.ended$));
  }

  /**
   * Whether the cache may be missing changes: it has started from its file, or the client is not
   * connected to a quorum. It turns false once the cache has caught up, and stays true after the
   * cache is closed or has failed.
   */
  get isStale(): boolean {
    return !this.#progress.isShown || this.lifetime.isOver;
  }

  /** @internal Whether readers have the cache. From then on, each `apply` must take effect in one step. */
  protected get isLoaded(): boolean {
    return this.#isLoaded;
  }

  /** @internal The data of the nodes that the cache shows, by path. It is read only if there is a file. */
  protected abstract get nodes(): ReadonlyMap<string, Buffer>;

  /** @internal Applies a group of changes, without changing the map. Calls never overlap. */
  protected abstract apply(changes: NodeChanges): Promise<CacheChanges>;

  /**
   * @internal Follows the source until the cache is closed, and resolves once the cache is loaded. A
   * failure before that rejects, and a later failure goes to `errors$`.
   */
  protected async follow(source: CacheSource, signal: Cancellation): Promise<this> {
    const { chroot, holds, file } = source;
    const nodes$ = source.watch(this.report);
    throwIfEnded(signal, this.lifetime);
    if (file !== undefined) {
      const identity = { chroot, path: this.path, holds };
      const saver = new CacheSaver(
        new CacheFile(checkNonEmpty('file', file), identity),
        this.report,
      );
      this.#saver = saver;
      this.lifetime.onEnd(() => void this.scope.track(saver.close()));
    }
    const loaded = firstValue(this.#changes, signal, this.lifetime);
    const fail = (error: unknown): void => {
      if (this.#isLoaded && !this.lifetime.isOver) this.report(error);
      this.lifetime.end(error);
    };
    const firstConnection = this.#followConnection(source);
    nodes$.pipe(takeUntil(this.lifetime.ended$)).subscribe({
      next: (changes) => {
        if (firstConnection.progress) firstConnection.progress.isRead = true;
        this.#receive(changes);
      },
      error: fail,
    });
    this.#run(source).catch(fail);
    try {
      await loaded;
      return this;
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  /**
   * Keeps `#progress` in step with the connection. If the cache's first connection is to a quorum, the
   * result gets its progress: on that connection, the first load itself is the catching up.
   */
  #followConnection({ connection$, watch }: CacheSource): { progress?: Progress } {
    const first: { progress?: Progress } = {};
    let isFirst = true;
    const onConnection = (connection: ConnectionState): Observable<unknown> => {
      const progress: Progress = { connection, isRead: false, isShown: false };
      this.#progress = progress;
      const hasQuorum = connection === 'connected' || connection === 'reconnected';
      if (!hasQuorum) {
        // What arrives next may come from a read-only server, and may never have been committed.
        this.#saver?.takeSnapshot();
        this.#maySave = false;
      }
      if (hasQuorum && isFirst) first.progress = progress;
      if (connection !== 'connecting') isFirst = false;
      if (!hasQuorum || first.progress === progress) return EMPTY;
      // The watch now reads every node again, but emits nothing if none has changed. A new subscriber
      // gets its first value when those reads are done, and after the cache has got their changes.
      return watch(() => {}).pipe(
        take(1),
        tap(() => {
          progress.isRead = true;
          this.#receive(new Map());
        }),
        // The cache's own subscription gets the same failure.
        catchError(() => EMPTY),
      );
    };
    connection$.pipe(switchMap(onConnection), takeUntil(this.lifetime.ended$)).subscribe();
    return first;
  }

  #receive(changes: NodeChanges): void {
    this.#pending = joinChanges(this.#pending, changes);
    this.#arrivals.notify();
  }

  /** Shows what the watch delivers. It ends by throwing the reason for which the cache has ended. */
  async #run({ ready }: CacheSource): Promise<void> {
    let restored = await this.#startFromFile();
    // Waiting for the watch would not mend a wrong password.
    if (!restored && this.#progress.connection === 'connecting') {
      await ready({ signal: this.lifetime.signal });
    }
    for (;;) {
      while (!this.#pending) await this.#arrivals.wait(this.lifetime);
      await this.#showPending(restored);
      restored = undefined;
    }
  }

  /** Shows the file's nodes if the watch is late, and returns them. */
  async #startFromFile(): Promise<ReadonlyMap<string, Buffer> | undefined> {
    if (!this.#saver) return undefined;
    const reading = this.#saver.takeRestored();
    if (!this.#pending) await this.#arrivals.waitAtMost(MAX_WAIT_FOR_SERVER_MS, this.lifetime);
    const restored = this.#pending ? undefined : await abortable(reading, this.lifetime);
    if (!restored || this.#pending) return undefined;
    this.#announce(await this.apply(restored));
    return restored;
  }

  async #showPending(restored: ReadonlyMap<string, Buffer> | undefined): Promise<void> {
    const pending = this.#pending as NodeChanges;
    this.#pending = undefined;
    const progress = this.#progress;
    const { isRead } = progress;
    if (restored) await reduceToChanges(pending, restored);
    const changes = await this.apply(pending);
    this.lifetime.throwIfOver();
    progress.isShown = isRead;
    const isDue = this.#maySave ? !isEmpty(changes) : !this.isStale;
    if (isDue) {
      this.#maySave = true;
      this.#saver?.save(this.nodes);
    }
    this.#announce(changes);
  }

  #announce(changes: CacheChanges): void {
    if (this.#isLoaded && isEmpty(changes)) return;
    this.#isLoaded = true;
    this.#changes.next(frozen(changes));
  }
}

function isEmpty({ added, changed, removed }: CacheChanges): boolean {
  return added.length + changed.length + removed.length === 0;
}
