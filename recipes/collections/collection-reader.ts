import { concatMap, distinctUntilChanged, map, type Observable } from 'rxjs';
import { InvalidOptionError, NoAuthError, type ZNode } from '../../lib/index.js';
import {
  checkFlag,
  checkOptions,
  childPath,
  ErrorStream,
  mapInBulk,
  ofValues,
  quietOnClose,
  refuseOptions,
  sameData,
  shouldYield,
  type WaitOptions,
  yieldToEventLoop,
} from '../../lib/support/index.js';
import { CollectionCache, type CollectionCacheOptions } from './collection-cache.js';
import type { Directory } from './directory.js';
import type { RecordCodec } from './record-codec.js';
import type { RecordFormat } from './record-mirror.js';
import { watchRecords } from './watch-records.js';

/**
 * A record together with the data version of its node.
 *
 * @category Collections
 */
export interface Versioned<T> {
  /** The record. */
  readonly value: T;
  /** The node's version, to pass as the `version` option of `set` and `delete`. */
  readonly version: number;
}

/**
 * The read-only half of a `Collection`: it reads, watches and caches typed records by id, and never
 * changes a node. `LiveStorm` gives out Storm's records in this form.
 *
 * @category Collections
 */
export class CollectionReader<T> {
  /** The path of the node whose children are the records. */
  readonly path: string;
  /** @internal */
  readonly directory: Directory;
  /** @internal */
  readonly codec: RecordCodec<T>;
  /** @internal */
  readonly isSecret: boolean;
  readonly #at: string | undefined;
  readonly #errors: ErrorStream;

  /** @internal */
  constructor(
    directory: Directory,
    codec: RecordCodec<T>,
    { at, isSecret = false }: { at?: string; isSecret?: boolean } = {},
  ) {
    this.isSecret = isSecret;
    this.#at = at;
    this.path = directory.path;
    this.directory = directory;
    this.codec = codec;
    this.#errors = new ErrorStream(directory.owner.report);
  }

  /**
   * Emits an error for each node that a watch, `ids` or `getAll` had to leave out, such as an
   * invalid record. While it has no subscriber, the errors go to the `errors$` of the object that
   * the collection was made from. It completes when that object is closed, and never fails.
   */
  get errors$(): Observable<Error> {
    return this.directory.watch(() => this.#errors.errors$);
  }

  /**
   * Reads a record.
   *
   * @returns The record, or `undefined` if there is none.
   * @throws `ValidationError` if the stored record cannot be decoded, or does not fit the schema.
   * @throws `UnsupportedError` if a `LiveStorm` record is compressed with zstd, and Node is older
   * than 22.15.
   * @throws The errors of any read: see `ClusterState`.
   */
  async get(id: string, options?: WaitOptions): Promise<T | undefined> {
    return (await this.getVersioned(id, options))?.value;
  }

  /**
   * Reads a record together with its node's version, for a conditional write.
   *
   * @returns The record and its version, or `undefined` if there is no record.
   * @throws `ValidationError` if the stored record cannot be decoded, or does not fit the schema.
   * @throws `UnsupportedError` if a `LiveStorm` record is compressed with zstd, and Node is older
   * than 22.15.
   * @throws The errors of any read: see `ClusterState`.
   */
  async getVersioned(id: string, options: WaitOptions = {}): Promise<Versioned<T> | undefined> {
    const path = this.pathOf(id);
    const node = await this.directory.state.getNode(path, checkOptions(options, ['signal']));
    return this.#decode(node, path);
  }

  /**
   * Lists the ids in the collection. It reads no data, so the list includes invalid records and
   * empty nodes. Where ids are escaped, a child whose name is not an escaped id is left out and
   * reported on `errors$`.
   *
   * @returns The ids, sorted. The list is empty if the collection's node does not exist.
   * @throws The errors of any read: see `ClusterState`.
   */
  async ids(options: WaitOptions = {}): Promise<string[]> {
    options = { ...checkOptions(options, ['signal']) };
    const ids = await this.directory.ids(this.#errors.report, options);
    if (this.#at === undefined) return ids;
    const exists = await mapInBulk(ids, (id) =>
      this.directory.state.exists(this.pathOf(id), options),
    );
    return ids.filter((_, index) => exists[index]);
  }

  /**
   * Reads all valid records. A record that is invalid, or that an ACL hides, is left out and
   * reported on `errors$`.
   *
   * The result is not a snapshot: each record is as it was when it was read. The call may take
   * longer than `operationTimeoutMs`, as long as it makes progress.
   *
   * @returns The records by id, sorted by id.
   * @throws The errors of any read: see `ClusterState`.
   */
  async getAll(options: WaitOptions = {}): Promise<ReadonlyMap<string, T>> {
    options = { ...checkOptions(options, ['signal']) };
    const ids = await this.directory.ids(this.#errors.report, options);
    const records = await mapInBulk(ids, async (id) => {
      const path = this.pathOf(id);
      const node = await this.directory.state.getNode(path, options).catch((error: unknown) => {
        if (!(error instanceof NoAuthError)) throw error;
        return void this.#errors.report(error);
      });
      // This must be a loop: many reads resume together, and the first may use up the new time slice.
      while (shouldYield()) await yieldToEventLoop();
      return this.#decodeOrReport(node, path);
    });
    const all = new Map<string, T>();
    for (const [index, id] of ids.entries()) {
      const record = records[index];
      if (record) all.set(id, record.value);
      if (shouldYield()) await yieldToEventLoop();
    }
    return all;
  }

  /**
   * Watches one record, through outages and expired sessions.
   *
   * @returns An observable that emits the record now and after each change, or `undefined` while
   * there is none. An invalid record counts as none, and is reported on `errors$`. The observable
   * completes when the object that the collection was made from is closed. It fails with
   * `NoAuthError` if an ACL hides the record.
   * @throws `InvalidOptionError` if `id` is not a string, or is empty where ids are not escaped.
   * @throws `InvalidPathError` if ids are not escaped, and `id` is not a valid node name.
   *
   * @example
   * ```ts
   * jobs.watch('nightly').subscribe((job) => console.log(job ?? 'no such job'));
   * ```
   */
  watch(id: string, ...extra: []): Observable<T | undefined> {
    refuseOptions('watch', extra);
    const unchanged = (a?: ZNode, b?: ZNode): boolean => sameData(a?.data, b?.data);
    return ofValues(this.#watchOne(id, unchanged).pipe(map((record) => record?.value)));
  }

  /**
   * Watches one record together with its node's version. Unlike `watch`, it also emits after a
   * write of the same value.
   *
   * @returns An observable that emits the record and its version now and after each write, or
   * `undefined` while there is no valid record. It completes and fails as that of `watch` does.
   * @throws `InvalidOptionError` if `id` is not a string, or is empty where ids are not escaped.
   * @throws `InvalidPathError` if ids are not escaped, and `id` is not a valid node name.
   */
  watchVersioned(id: string, ...extra: []): Observable<Versioned<T> | undefined> {
    refuseOptions('watchVersioned', extra);
    return ofValues(this.#watchOne(id, () => false));
  }

  /**
   * Watches the list that `ids` returns.
   *
   * @returns An observable that emits the sorted ids now and whenever they change. It completes
   * when the object that the collection was made from is closed. It fails with `NoAuthError` if an
   * ACL hides the collection's node.
   * @throws `InvalidOptionError` if it is given options.
   */
  watchIds(...extra: []): Observable<string[]> {
    refuseOptions('watchIds', extra);
    const { report } = this.#errors;
    if (this.#at === undefined) return this.directory.watchIds(report);
    // The directory's children do not show which of them have the node of a record.
    const format = { ...this.#format, decode: () => true };
    return ofValues(
      this.directory
        .watch((state) => watchRecords(state, this.path, format, report))
        .pipe(
          map((records) => [...records.keys()].sort()),
          distinctUntilChanged(
            (a, b) => a.length === b.length && a.every((id, at) => id === b[at]),
          ),
          map((ids) => [...ids]),
        ),
    );
  }

  /**
   * Watches all valid records. After the first load, a changed record costs one read. A record that
   * is invalid, or that an ACL hides, is left out and reported on `errors$`.
   *
   * @returns An observable that emits a new map of the records by id once they are loaded, and
   * again after changes. The records are frozen. It completes when the object that the collection
   * was made from is closed. It fails with `NoAuthError` if an ACL hides the collection's node.
   * @throws `InvalidOptionError` if it is given options.
   */
  watchAll(...extra: []): Observable<ReadonlyMap<string, T>> {
    refuseOptions('watchAll', extra);
    return ofValues(
      this.directory.watch((state) =>
        watchRecords(state, this.path, this.#format, this.#errors.report),
      ),
    );
  }

  /**
   * Opens an in-memory cache of the valid records, which can be read synchronously. The call waits
   * for a server with no time limit, unless it has a `signal`, or a `file` to start from.
   *
   * @returns The cache, once it is loaded. Close it to end its watch.
   * @throws `InvalidOptionError` if an option is wrong, or a secret collection is given a `file`.
   * @throws `NoAuthError` if an ACL hides the collection's node.
   * @throws `ClosedError` if the object that the collection was made from is closed.
   * @throws The reason for which the client's first connection was refused, such as a wrong
   * password, unless the cache has started from its file.
   * @throws The signal's reason, if the signal aborts before the cache is loaded.
   */
  cache(options: CollectionCacheOptions = {}): Promise<CollectionCache<T>> {
    return quietOnClose(this.#openCache(options));
  }

  async #openCache(options: CollectionCacheOptions): Promise<CollectionCache<T>> {
    const { keepLastValid, file } = checkOptions(options, ['keepLastValid', 'file', 'signal']);
    const { path } = this;
    if (this.isSecret && file !== undefined) {
      const message = `The records of ${path} are secret, so their cache cannot have a \`file\``;
      throw new InvalidOptionError(message, { path });
    }
    const format = { ...this.#format, keepsLastValid: checkFlag('keepLastValid', keepLastValid) };
    const { state, owner } = this.directory;
    const parent = { lifetime: owner.lifetime, scope: owner.scope, report: this.#errors.report };
    return CollectionCache.load(parent, state, path, format, options);
  }

  /** @internal */
  pathOf(id: string): string {
    const path = this.directory.pathOf(id);
    return this.#at === undefined ? path : childPath(path, this.#at);
  }

  get #format(): RecordFormat<T> {
    return {
      at: this.#at,
      key: (name) => this.directory.idOf(name),
      decode: (data, path) => this.codec.decode(data, path),
    };
  }

  #watchOne(
    id: string,
    unchanged: (a?: ZNode, b?: ZNode) => boolean,
  ): Observable<Versioned<T> | undefined> {
    const path = this.pathOf(id);
    return this.directory.watch((state) =>
      state.watchNode(path).pipe(
        distinctUntilChanged(unchanged),
        concatMap((node) => this.#decodeOrReport(node, path)),
        distinctUntilChanged((a, b) => a === undefined && b === undefined),
      ),
    );
  }

  async #decode(node: ZNode | undefined, path: string): Promise<Versioned<T> | undefined> {
    const value = await this.codec.decode(node?.data, path);
    return node && value !== undefined ? { value, version: node.stat.version } : undefined;
  }

  #decodeOrReport(node: ZNode | undefined, path: string): Promise<Versioned<T> | undefined> {
    return this.#decode(node, path).catch((error: unknown) => void this.#errors.report(error));
  }
}
