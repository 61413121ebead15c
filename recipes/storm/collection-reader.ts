import {
  catchError,
  concatMap,
  distinctUntilChanged,
  EMPTY,
  from,
  map,
  type Observable,
} from 'rxjs';
import { checkOptions, quote } from '../../lib/checks.js';
import { InvalidDataError, NoAuthError } from '../../lib/errors.js';
import { sameData, type ZNode } from '../../lib/node.js';
import { childPath } from '../../lib/paths.js';
import type { WaitOptions } from '../../lib/waiting.js';
import { ErrorStream } from '../support/error-stream.js';
import { decodeName, decodeNames, encodeName } from '../support/names.js';
import { watchRecords } from '../support/watch-records.js';
import type { Layer } from './layer.js';
import { decodeRecord, type Parser } from './record-codec.js';

export interface Versioned<T> {
  readonly value: T;
  /** For the `version` option of `set`. */
  readonly version: number;
}

/** The reading half of a collection. */
export class CollectionReader<T> {
  /** The node that holds the records. */
  readonly path: string;
  /** @internal */
  protected readonly layer: Layer;
  /** @internal */
  protected readonly parse: Parser<T>;
  readonly #errors: ErrorStream;

  /** @internal */
  constructor(layer: Layer, path: string, parse: Parser<T>) {
    this.path = path;
    this.layer = layer;
    this.parse = parse;
    this.#errors = new ErrorStream(layer.errors.report);
  }

  /** The records that a watch or `getAll` left out. Unobserved, they go to the layer's `errors$`. */
  get errors$(): Observable<Error> {
    return this.layer.watch(() => this.#errors.errors$);
  }

  /** Throws `ValidationError` if the stored record is not valid. */
  async get(id: string, options?: WaitOptions): Promise<T | undefined> {
    return (await this.getVersioned(id, options))?.value;
  }

  async getVersioned(id: string, options: WaitOptions = {}): Promise<Versioned<T> | undefined> {
    const path = this.pathOf(id);
    const node = await this.layer.state.getNode(path, checkOptions(options, ['signal']));
    return this.#decode(node, path);
  }

  /** Sorted. */
  async ids(options: WaitOptions = {}): Promise<string[]> {
    checkOptions(options, ['signal']);
    return decodeNames(await this.layer.state.getChildren(this.path, options));
  }

  /** All valid records. */
  async getAll(options?: WaitOptions): Promise<ReadonlyMap<string, T>> {
    const entry = async (id: string): Promise<[string, T][]> => {
      const value = await this.get(id, options).catch((error: unknown) => {
        if (!(error instanceof InvalidDataError || error instanceof NoAuthError)) throw error;
        this.#errors.report(error);
      });
      return value === undefined ? [] : [[id, value]];
    };
    return new Map((await Promise.all((await this.ids(options)).map(entry))).flat());
  }

  /** The record now and after each change. A value that is not valid is skipped and reported. */
  watch(id: string): Observable<T | undefined> {
    const unchanged = (a?: ZNode, b?: ZNode): boolean => sameData(a?.data, b?.data);
    return this.#watchOne(id, unchanged).pipe(map((record) => record?.value));
  }

  /** As `watch`, but also after a write of the same value. */
  watchVersioned(id: string): Observable<Versioned<T> | undefined> {
    return this.#watchOne(id, () => false);
  }

  watchIds(): Observable<string[]> {
    return this.layer.watch((state) => state.watchChildren(this.path).pipe(map(decodeNames)));
  }

  /** All valid records, first once loaded and then after each change, which costs one read. */
  watchAll(): Observable<ReadonlyMap<string, T>> {
    const format = {
      key: (name: string) => decodeName(name) ?? this.#refuseName(name),
      decode: (data: Buffer, path: string) => decodeRecord(this.parse, data, path),
    };
    return this.layer.watch((state) => watchRecords(state, this.path, format, this.#errors.report));
  }

  /** @internal */
  pathOf(id: string): string {
    return childPath(this.path, encodeName(id, 'An id'));
  }

  #watchOne(
    id: string,
    unchanged: (a?: ZNode, b?: ZNode) => boolean,
  ): Observable<Versioned<T> | undefined> {
    const path = this.pathOf(id);
    const skip = (error: unknown): Observable<never> => {
      this.#errors.report(error);
      return EMPTY;
    };
    return this.layer.watch((state) =>
      state.watchNode(path).pipe(
        distinctUntilChanged(unchanged),
        concatMap((node) => from(this.#decode(node, path)).pipe(catchError(skip))),
        distinctUntilChanged((a, b) => a === undefined && b === undefined),
      ),
    );
  }

  async #decode(node: ZNode | undefined, path: string): Promise<Versioned<T> | undefined> {
    const value = await decodeRecord(this.parse, node?.data, path);
    return node && value !== undefined ? { value, version: node.stat.version } : undefined;
  }

  #refuseName(name: string): never {
    const path = childPath(this.path, name);
    throw new InvalidDataError(`${quote(name)} in ${this.path} is not an escaped id`, { path });
  }
}
