import type { Observable } from 'rxjs';
import type { FenceOptions } from '../../lib/index.js';
import {
  checkOptions,
  childPath,
  refuseOptions,
  type WaitOptions,
} from '../../lib/support/index.js';
import { GIVEN, parseWith } from '../support/json.js';
import { encodeName } from '../support/names.js';
import type { Layer } from './layer.js';
import { schemas, type Worker } from './records.js';

/** One of Storm's subtrees that has a folder for each topology, or each blob. */
export abstract class Subtree {
  /** The path of the node under which these records are stored. */
  readonly path: string;
  /** @internal */
  protected readonly layer: Layer;

  /** @internal */
  constructor(layer: Layer, name: string) {
    this.layer = layer;
    this.path = layer.builtInPath(name);
  }

  /**
   * Lists the topologies, or the blobs, that have a node here. Such a node stays until `tearDown`,
   * even if it holds no records.
   *
   * @returns The topology ids or blob keys, sorted.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  ids(options?: WaitOptions): Promise<string[]> {
    return this.idsIn(this.path, options);
  }

  /**
   * Watches the list that `ids` returns.
   *
   * @returns An observable that emits the sorted ids now and whenever they change. It completes
   * when the `StormClusterState` is closed, and fails with {@link NoAuthError} if an ACL hides the
   * node at `path`.
   * @throws {@link InvalidOptionError} if it is given options.
   */
  watchIds(...extra: []): Observable<string[]> {
    refuseOptions('watchIds', extra);
    return this.layer.directory(this.path).watchIds(this.layer.report);
  }

  /**
   * Creates the node for a topology or a blob, so that it shows in `ids`. Writes work without this
   * call.
   *
   * @param id The topology's id, or the blob's key.
   * @returns A promise that resolves once the node exists.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async setUp(id: string, options?: FenceOptions): Promise<void> {
    await this.layer.state.mkdirs(this.folder(id), options);
  }

  /**
   * Deletes the node for a topology or a blob, with all the records below it. This is not atomic.
   * It is not an error if the node does not exist.
   *
   * @param id The topology's id, or the blob's key.
   * @returns A promise that resolves once the node is gone.
   * @throws {@link NotEmptyError} if other clients keep adding records while it is being deleted.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async tearDown(id: string, options: FenceOptions = {}): Promise<void> {
    checkOptions(options, ['fence', 'signal']);
    await this.layer.state.deleteNode(this.folder(id), { ...options, recursive: true });
  }

  /** @internal */
  folder(...names: string[]): string {
    return names.reduce((path, name) => childPath(path, encodeName(name)), this.path);
  }

  /** @internal */
  protected idsIn(path: string, options?: WaitOptions): Promise<string[]> {
    return this.layer.directory(path).ids(this.layer.report, options);
  }
}

/** Returns a worker's id as Storm writes it: `<node>-<port>`. */
export function workerId(worker: Worker): string {
  const { node, port } = parseWith(schemas.worker, worker, GIVEN, 'worker');
  return `${node}-${port}`;
}
