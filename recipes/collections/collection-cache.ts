import type { ClusterState } from '../../lib/index.js';
import {
  Cache,
  type CacheChanges,
  type CacheFileOptions,
  type CacheSource,
  checkString,
  type NodeChanges,
  type Owner,
  refuseOptions,
  type WaitOptions,
} from '../../lib/support/index.js';
import { RecordLayout } from './record-layout.js';
import { type RecordFormat, RecordMirror } from './record-mirror.js';

/**
 * The options of {@link Collection.cache}.
 *
 * @category Collections
 */
export interface CollectionCacheOptions extends CacheFileOptions, WaitOptions {
  /**
   * Keeps serving a record's last valid value while the stored record is invalid. The error is
   * still reported on `errors$`. Default false: the record leaves the cache.
   */
  keepLastValid?: boolean;
}

/**
 * An in-memory copy of a collection's valid records, which a watch keeps up to date. Get one from
 * {@link Collection.cache}. During an outage it serves the last known values.
 *
 * All readers share the records, so they are frozen at every depth. A record that freezing cannot
 * protect, such as one with a `Buffer` or a `Date`, is copied at each read.
 *
 * @example
 * ```ts
 * await using cache = await jobs.cache();
 * console.log(cache.get('nightly'));
 * cache.changes$.subscribe(({ changed }) => console.log(changed));
 * ```
 *
 * @category Collections
 */
export class CollectionCache<T> extends Cache {
  readonly #mirror: RecordMirror<T>;

  private constructor(owner: Owner, layout: RecordLayout, format: RecordFormat<T>) {
    super(owner, layout.path);
    this.#mirror = new RecordMirror(layout, format, this.report);
  }

  /** @internal */
  static load<T>(
    owner: Owner,
    state: ClusterState,
    path: string,
    format: RecordFormat<T>,
    { file, signal }: CacheFileOptions & WaitOptions,
  ): Promise<CollectionCache<T>> {
    const layout = new RecordLayout(path, format.at);
    const keepsData = file !== undefined;
    const cache = new CollectionCache(owner, layout, { ...format, keepsData });
    const source: CacheSource = {
      chroot: state.chroot,
      connection$: state.connection$,
      ready: (wait) => state.ready(wait),
      file,
      holds: format.at === undefined ? 'records' : `records at ${format.at}`,
      watch: (onUnreadable) => layout.watch(state, onUnreadable),
    };
    return cache.follow(source, signal);
  }

  /**
   * A snapshot of all records by id, which later changes do not affect. The map is read-only.
   *
   * @throws {@link ClosedError} if the cache is closed.
   * @throws The error with which the cache's watch has failed, if it has.
   */
  get all(): ReadonlyMap<string, T> {
    this.lifetime.throwIfOver();
    return this.#mirror.records.frozenSnapshot();
  }

  /**
   * Reads a record from memory, without a request.
   *
   * @returns The record, or `undefined` if the cache has none with this id.
   * @throws {@link InvalidOptionError} if `id` is not a string.
   * @throws {@link ClosedError} if the cache is closed.
   * @throws The error with which the cache's watch has failed, if it has, such as a
   * {@link NoAuthError} once an ACL hides the collection's node.
   */
  get(id: string, ...extra: []): T | undefined {
    refuseOptions('get', extra);
    this.lifetime.throwIfOver();
    return this.#mirror.records.get(checkString('An id', id));
  }

  /** @internal */
  protected get nodes(): ReadonlyMap<string, Buffer> {
    return this.#mirror.data;
  }

  /** @internal */
  protected apply(changes: NodeChanges): Promise<CacheChanges> {
    return this.#mirror.apply(changes, this.lifetime);
  }
}
