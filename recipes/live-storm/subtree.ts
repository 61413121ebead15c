import type { Observable } from 'rxjs';
import { refuseOptions, type WaitOptions } from '../../lib/support/index.js';
import { CollectionReader } from '../collections/collection-reader.js';
import type { Directory } from '../collections/directory.js';
import { stormCodec } from './codec.js';
import type { Thrift } from './thrift-types.js';

/** Reads one of Storm's subtrees that has a folder for each topology. */
export abstract class LiveSubtree {
  /** The path of the node under which Storm stores these records. */
  readonly path: string;
  readonly #directory: Directory;

  /** @internal */
  constructor(directory: Directory) {
    this.#directory = directory;
    this.path = directory.path;
  }

  /**
   * Lists the topologies that have a node here.
   *
   * @returns The topology ids, sorted.
   * @throws The errors of any read: see `ClusterState`.
   */
  ids(options?: WaitOptions): Promise<string[]> {
    return this.#directory.ids(this.#directory.owner.report, options);
  }

  /**
   * Watches the list that `ids` returns.
   *
   * @returns An observable that emits the sorted ids now and whenever they change. It completes
   * when the `LiveStorm` is closed, and fails with `NoAuthError` if an ACL hides the node at
   * `path`.
   * @throws `InvalidOptionError` if it is given options.
   */
  watchIds(...extra: []): Observable<string[]> {
    refuseOptions('watchIds', extra);
    return this.#directory.watchIds(this.#directory.owner.report);
  }

  /** @internal Returns a reader for the records in the folder that `names` lead to. */
  protected recordsIn<T>(names: string[], type: Thrift<T>): CollectionReader<T> {
    const folder = names.reduce((parent, name) => parent.child(name), this.#directory);
    return new CollectionReader(folder, stormCodec(type));
  }
}
