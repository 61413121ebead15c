import type { StandardSchemaV1 } from '@standard-schema/spec';
import { extendedWrites } from '../../lib/for-recipes.js';
import {
  type ClusterState,
  CREATOR_ONLY_ACL,
  type DeleteOptions,
  InvalidOptionError,
  NoAuthError,
  type SetDataOptions,
  type WriteOptions,
} from '../../lib/index.js';
import {
  abortable,
  checkFlag,
  checkFunction,
  checkOptions,
  deepCopy,
  isPromiseLike,
  normalizePath,
} from '../../lib/support/index.js';
import { checkState } from '../support/client.js';
import {
  checkCollectionCodec,
  type Codec,
  codecs,
  isReadOnlyCodec,
  type ReadOnlyCodec,
  refuseWrite,
} from './codecs.js';
import { CollectionReader } from './collection-reader.js';
import { Directory } from './directory.js';
import { checkAt } from './record-layout.js';
import { andThen, type Parser, parserFor, RecordCodec } from './record-codec.js';

type Writes = ReturnType<typeof extendedWrites>;

/**
 * The options of {@link StormClusterState.collection}, which say how the records are stored.
 * `new Collection` takes them too.
 *
 * @category Collections
 */
export interface CollectionOptions {
  /**
   * Stores each record in an ephemeral node, which lasts until its writer is closed or its process
   * ends. After a session expiry, the client creates the node again. Such a record is written
   * without a `version` or a `fence`, and cannot be used in a transaction. Default false.
   */
  ephemeral?: boolean;
  /**
   * Protects each record with a creator-only ACL, or with the `acl` that is passed to the write.
   * The client needs an identity (`auth`, `sasl` or a client certificate) and the default driver.
   * Of the writes, only `delete` takes a `fence`. Default false.
   */
  secret?: boolean;
}

/**
 * The options that give the values of a collection or a work queue their type. The `codec` converts
 * between bytes and values. The `schema`, which is any Standard Schema such as Zod's, validates
 * what the codec has decoded.
 *
 * The default codec is `codecs.json`. The exception is a work queue with neither option, whose
 * values are bytes.
 *
 * @typeParam T The type that is read: the schema's output.
 * @typeParam Input The type that is written: the schema's input.
 * @category Collections
 */
export type RecordOptions<T, Input> =
  | { schema: StandardSchemaV1<Input, T>; codec?: Codec<unknown> }
  | { schema?: undefined; codec?: Codec<T> };

/**
 * The options of the {@link Collection} constructor, apart from the `schema` and `codec` of
 * {@link RecordOptions}.
 *
 * @category Collections
 */
export interface NewCollectionOptions extends CollectionOptions {
  /**
   * A relative path, such as `state.json`, which puts each record at `<path>/<id>/<at>`. A child
   * without that node is no record. By default a record is at `<path>/<id>`.
   */
  at?: string;
}

/**
 * @internal Settings for a collection in a tree of znodes whose layout this package defines, such as
 * that of `StormClusterState`. Passing them, even empty, has two effects. The collection escapes its
 * ids. And each delete raises the directory's data version, so that an `update` can tell that a record
 * was deleted and created again, which the record's own version does not show.
 */
export interface PackageTreeOptions<T> {
  /** Validates the records if no `schema` is given. */
  readonly parse?: Parser<T>;
  /** Restores an ephemeral record after a session expiry, but not after another client has deleted it. */
  readonly untilDeleted?: boolean;
}

/**
 * A set of typed records by id, each stored in one child of a node. Every process can read, change
 * and watch them. Writing an invalid value changes nothing, and throws a {@link ValidationError}
 * that names the field.
 *
 * Use {@link StormClusterState.collection} for your own records: it escapes ids, so any text is
 * valid. Use the constructor for the children of any node, such as those that Kafka or Solr keep.
 *
 * @typeParam T The type that is read.
 * @typeParam Input The type that is written. It differs from `T` if the schema has defaults or
 * transforms.
 *
 * @example
 * ```ts
 * const Broker = z.object({ endpoints: z.array(z.string()) });
 * const brokers = new Collection(state, '/brokers/ids', { schema: Broker });
 * await using cache = await brokers.cache();
 * cache.get('1')?.endpoints;
 * ```
 *
 * @category Collections
 */
export class Collection<T = unknown, Input = T> extends CollectionReader<T> {
  /** @internal */
  readonly isEphemeral: boolean;
  readonly #isReadOnly: boolean;
  readonly #writeSettings: Parameters<Writes['update']>[3];

  /**
   * Opens a collection on the children of any node, with a schema that validates the records. This
   * sends no request.
   *
   * The ids are the children's names, unescaped, and the collection stores no metadata of its own.
   * A codec without `encode` makes the collection read-only.
   *
   * @param path The node whose children are the records. It need not exist yet.
   * @throws {@link InvalidPathError} if `path` or `at` is malformed.
   * @throws {@link InvalidOptionError} if `state` is not a `ClusterState`, or an option is wrong.
   */
  constructor(
    state: ClusterState,
    path: string,
    options: NewCollectionOptions & {
      schema: StandardSchemaV1<Input, T>;
      codec?: Codec<unknown> | ReadOnlyCodec<unknown>;
    },
  );
  /**
   * Opens a collection on the children of any node, without a schema. The records have the type of
   * the codec, which is `codecs.json` by default. This sends no request.
   *
   * @param path The node whose children are the records. It need not exist yet.
   * @throws {@link InvalidPathError} if `path` or `at` is malformed.
   * @throws {@link InvalidOptionError} if `state` is not a `ClusterState`, or an option is wrong.
   */
  constructor(
    state: ClusterState,
    path: string,
    options?: NewCollectionOptions &
      (RecordOptions<T, Input> | { schema?: undefined; codec: ReadOnlyCodec<T> }),
  );
  /** @internal */
  constructor(
    state: ClusterState,
    path: string,
    options: CollectionOptions & { schema?: StandardSchemaV1<Input, T> },
    packageTree: PackageTreeOptions<T>,
  );
  constructor(
    state: ClusterState,
    path: string,
    options: NewCollectionOptions & {
      schema?: StandardSchemaV1<Input, T>;
      codec?: ReadOnlyCodec<unknown>;
    } = {},
    packageTree?: PackageTreeOptions<T>,
  ) {
    checkOptions(options, ['schema', 'codec', 'at', 'ephemeral', 'secret']);
    const { schema, codec = codecs.json } = options;
    const parse = schema === undefined ? packageTree?.parse : parserFor(schema);
    super(
      new Directory(checkState(state), normalizePath(path), {
        isPackageTree: packageTree !== undefined,
      }),
      new RecordCodec(checkCollectionCodec(codec), parse),
      { at: checkAt(options.at), isSecret: checkFlag('secret', options.secret) },
    );
    this.isEphemeral = checkFlag('ephemeral', options.ephemeral);
    this.#isReadOnly = isReadOnlyCodec(codec);
    // An ephemeral record is a kept node, which the client restores after a session expiry. `set`
    // returns no `Stat`, so `needsStat: false` saves the read that some servers need to give one after
    // a create.
    this.#writeSettings = this.isEphemeral
      ? { keep: { untilDeleted: packageTree?.untilDeleted } }
      : { needsStat: false, checksParent: this.directory.isPackageTree };
  }

  /**
   * Creates a record, or replaces it whole. Of two calls for one id, the later call wins, whether
   * you await them or not.
   *
   * @returns A promise that resolves once the record is stored.
   * @throws {@link ValidationError} if the value does not fit the schema, or the codec cannot store
   * it.
   * @throws {@link BadVersionError} if `version` is given, and the node has another.
   * @throws {@link NoNodeError} if `version` is given, and the node does not exist.
   * @throws {@link NodeExistsError} if the record is ephemeral and its node is not this writer's:
   * the node is persistent, something else in this client keeps it, or another session still owns
   * it after `operationTimeoutMs`.
   * @throws {@link InvalidOptionError} if the collection is read-only, an ephemeral record is given
   * a `version` or a `fence`, or a `fence` is combined with a secret record or an `acl`.
   * @throws {@link NoAuthError} if the record is secret, and the client has no identity.
   * @throws {@link UnsupportedError} if the native driver is given a secret record, an `acl` or a
   * `fence`.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * await jobs.set('nightly', { hour: 3 });
   *
   * // Write only if nobody has changed the record since it was read.
   * const old = await jobs.getVersioned('nightly');
   * if (old) await jobs.set('nightly', { hour: 4 }, { version: old.version });
   * ```
   */
  async set(id: string, value: Input, options: SetDataOptions = {}): Promise<void> {
    checkOptions(options, ['version', 'acl', 'fence', 'signal']);
    if (this.isEphemeral && options.version !== undefined) {
      throw new InvalidOptionError('An ephemeral record has one writer, and takes no version');
    }
    const path = this.pathToWrite(id);
    const write = this.#withSecretAcl(options, path);
    const writes = this.#writes;
    const data = andThen(this.codec.encode(value, path), ({ data }) => data);
    await writes.setData(path, data, write, this.#writeSettings);
  }

  /**
   * Atomically replaces a record with `change(old)`. If another write comes between the read and
   * the write, `change` runs again, so it should have no other effects.
   *
   * Whatever `change` leaves unchanged keeps its stored form, and so do the keys that the schema
   * strips. So an older version of a program does not erase the fields of a newer one.
   *
   * @param change Gets the current record, or `undefined` if there is none, and returns the new
   * one.
   * @returns The new record, as a reader gets it.
   * @throws {@link ValidationError} if the stored record or the new one is invalid, or if the new
   * one would not read back as it was given, because the schema transforms a changed field at each
   * parse or computes it from others. Use `set` for such a change.
   * @throws {@link ContentionError} if other writes kept coming first for `operationTimeoutMs`.
   * @throws {@link NodeReplacedError} if another client deleted and recreated the record after the
   * read, and the write was applied to the new node.
   * @throws Whatever `change` throws. Nothing is written then.
   * @throws The errors of {@link Collection.set}, apart from those for a `version`.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * await counters.update('visits', (old) => ({ count: (old?.count ?? 0) + 1 }));
   * ```
   */
  update(
    id: string,
    change: (old: T | undefined) => Input | Promise<Input>,
    options?: WriteOptions,
  ): Promise<T>;
  /**
   * Atomically replaces a record with `change(old)`, unless `change` returns `undefined`. In that
   * case nothing is written. In all else it works as the first overload does.
   *
   * @param change Gets the current record, or `undefined` if there is none, and returns the new one
   * or `undefined`.
   * @returns The new record. If nothing was written, the record that `change` was given.
   * @throws {@link ValidationError} if the stored record or the new one is invalid, or if the new
   * one would not read back as it was given.
   * @throws {@link ContentionError} if other writes kept coming first for `operationTimeoutMs`.
   * @throws {@link NodeReplacedError} if another client deleted and recreated the record after the
   * read, and the write was applied to the new node.
   * @throws Whatever `change` throws. Nothing is written then.
   * @throws The errors of {@link Collection.set}, apart from those for a `version`.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  update(
    id: string,
    change: (old: T | undefined) => Input | undefined | Promise<Input | undefined>,
    options?: WriteOptions,
  ): Promise<T | undefined>;
  async update(
    id: string,
    change: (old: T | undefined) => Input | undefined | Promise<Input | undefined>,
    options: WriteOptions = {},
  ): Promise<T | undefined> {
    const path = this.pathToWrite(id);
    const write = this.#withSecretAcl(checkOptions(options, ['acl', 'fence', 'signal']), path);
    checkFunction('change', change);
    let result: T | undefined;
    const rewrite: Parameters<Writes['update']>[1] = async (data, unblock) => {
      result = await this.codec.decode(data, path);
      const old = result === undefined ? undefined : data;
      let next = change(result);
      if (isPromiseLike(next)) {
        unblock();
        next = await abortable(next, this.directory.owner.lifetime);
      }
      if (next === undefined) return undefined;
      const encoded = await this.codec.encodeChange(next, old, path);
      result = encoded.value;
      return encoded.data;
    };
    const writes = this.#writes;
    await writes.finishOnClose(writes.update(path, rewrite, write, this.#writeSettings));
    return result;
  }

  /**
   * Deletes a record. It is not an error if the record is missing, unless `version` is given.
   *
   * @returns A promise that resolves once the record is gone.
   * @throws {@link BadVersionError} if `version` is given, and the node has another.
   * @throws {@link NoNodeError} if `version` is given, and the node does not exist.
   * @throws {@link NotEmptyError} if the record's node has children.
   * @throws {@link InvalidOptionError} if the collection is read-only, or a `fence` is given for an
   * ephemeral record that this client has written.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async delete(id: string, options: Omit<DeleteOptions, 'recursive'> = {}): Promise<void> {
    checkOptions(options, ['version', 'fence', 'signal']);
    await this.#writes.delete(this.pathToWrite(id), options, {
      raisesParent: this.directory.isPackageTree,
    });
  }

  /**
   * @internal Creates a record, and throws `NodeExistsError` if its node exists. The node is always
   * persistent, so do not call this on an ephemeral collection.
   *
   * Unlike `set`, it can be fenced even in a secret collection. A fence is a check in a `multi`, which
   * cannot contain the `setACL` that overwriting a secret needs. A create carries its ACL itself.
   */
  async create(id: string, value: Input, options: WriteOptions): Promise<void> {
    const path = this.pathToWrite(id);
    const write = this.#withSecretAcl({ ...options, acl: deepCopy(options.acl) }, path);
    const { data } = await this.codec.encode(value, path);
    await this.directory.state.create(path, data, write);
  }

  /** @internal Returns the path of a record that is to be changed. Throws if the collection only reads. */
  pathToWrite(id: string): string {
    const path = this.pathOf(id);
    return this.#isReadOnly ? refuseWrite(path) : path;
  }

  get #writes(): Writes {
    return extendedWrites(this.directory.state);
  }

  /** In a secret collection, adds the ACL to a write's options. Throws if the client has no `auth`. */
  #withSecretAcl<Options extends WriteOptions>(options: Options, path: string): Options {
    if (!this.isSecret) return options;
    if (this.directory.state.hasIdentity) {
      return { ...options, acl: options.acl ?? CREATOR_ONLY_ACL };
    }
    throw new NoAuthError(
      `Refusing to write the secret ${path}: this connection has no \`auth\`, so no ACL could ` +
        'let it read the secret while keeping other clients out',
      { path },
    );
  }
}
