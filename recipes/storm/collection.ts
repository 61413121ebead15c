import { noop } from 'rxjs';
import { checkFunction, checkOptions } from '../../lib/checks.js';
import { CREATOR_ONLY_ACL } from '../../lib/acl.js';
import { InvalidOptionError, NoAuthError } from '../../lib/errors.js';
import type { SetDataOptions, WriteOptions } from '../../lib/options.js';
import { type WaitOptions } from '../../lib/waiting.js';
import { toJson } from '../support/json.js';
import { CollectionReader } from './collection-reader.js';
import type { Layer } from './layer.js';
import { decodeRecord, encodeRecord, type Parser } from './record-codec.js';

export interface CollectionOptions {
  /** Each record lasts while its writer lives, and returns by itself after an expiry. */
  ephemeral?: boolean;
  /** Each write gives its record a creator-only ACL, or the one passed to it. It needs `auth`. */
  secret?: boolean;
}

/**
 * JSON records by id, where any text is an id. `T` is what is read and `Input` what is written.
 * A write that is not valid throws `ValidationError`, naming the field, and changes nothing.
 */
export class Collection<T, Input = T> extends CollectionReader<T> {
  readonly #storage: CollectionOptions & { untilDeleted?: boolean };

  /** @internal */
  constructor(
    layer: Layer,
    path: string,
    parse: Parser<T>,
    storage: CollectionOptions & { untilDeleted?: boolean } = {},
  ) {
    super(layer, path, parse);
    this.#storage = storage;
  }

  async set(id: string, value: Input, options: SetDataOptions = {}): Promise<void> {
    const { version, ...rest } = checkOptions(options, ['version', 'acl', 'signal']);
    if (this.#storage.ephemeral && version !== undefined) {
      throw new InvalidOptionError('An ephemeral record has one writer, and takes no version');
    }
    const path = this.pathOf(id);
    const write = this.#checkWrite(rest, path);
    const given = toJson(value, path);
    await this.layer.inOrder(
      path,
      () => encodeRecord(this.parse, given, path),
      (state, { json }) =>
        this.#storage.ephemeral
          ? this.#keep(path, json, write)
          : state.setData(path, json, { ...write, version }),
    );
  }

  /** Replaces a record with `change(old)` atomically, and returns the new one. */
  async update(
    id: string,
    change: (old: T | undefined) => Input | Promise<Input>,
    options: WriteOptions = {},
  ): Promise<T> {
    const path = this.pathOf(id);
    const write = this.#checkWrite(options, path);
    checkFunction('change', change);
    let written: T | undefined;
    const updater = async (data: Buffer | undefined): Promise<string> => {
      const next = await change(await decodeRecord(this.parse, data, path));
      const { json, value } = await encodeRecord(this.parse, toJson(next, path), path);
      written = value;
      return json;
    };
    const fromOwnRecord = async (): Promise<string> => {
      await this.layer.ephemerals.get(path)?.catch(() => {});
      return updater(await this.layer.state.getData(path, { signal: write.signal }));
    };
    // Only this layer writes an ephemeral record, so keeping its turn from read to write is enough.
    await (this.#storage.ephemeral
      ? this.layer.inOrder(path, fromOwnRecord, (_, json) => this.#keep(path, json, write))
      : this.layer.inOrder(path, noop, (state) => state.update(path, updater, write)));
    return written as T;
  }

  async delete(id: string, options: WaitOptions = {}): Promise<void> {
    const path = this.pathOf(id);
    const { ephemerals } = this.layer;
    checkOptions(options, ['signal']);
    await this.layer.inOrder(path, noop, async (state) => {
      const lastWrite = ephemerals.get(path);
      await state.deleteNode(path, options);
      if (ephemerals.get(path) === lastWrite) ephemerals.delete(path);
    });
  }

  #keep(path: string, json: string, write: WriteOptions): Promise<void> {
    const { untilDeleted } = this.#storage;
    const sent = this.layer.state.setEphemeralNode(path, json, { ...write, untilDeleted });
    this.layer.ephemerals.set(path, sent);
    return sent;
  }

  #checkWrite(options: WriteOptions, path: string): WriteOptions {
    checkOptions(options, ['acl', 'signal']);
    if (!this.#storage.secret) return options;
    if (this.layer.state.hasIdentity) return { ...options, acl: options.acl ?? CREATOR_ONLY_ACL };
    throw new NoAuthError(
      `Refusing to write the secret ${path}: this connection has no \`auth\`, so no ACL could ` +
        'let it read the secret while keeping other clients out',
      { path },
    );
  }
}
