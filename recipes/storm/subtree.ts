import { map, type Observable } from 'rxjs';
import { checkOptions } from '../../lib/checks.js';
import { childPath, isWithin } from '../../lib/paths.js';
import type { WaitOptions } from '../../lib/waiting.js';
import { GIVEN, parseWith } from '../support/json.js';
import { decodeNames, encodeName } from '../support/names.js';
import type { Layer } from './layer.js';
import { schemas, type Worker } from './records.js';

/** One of Storm's subtrees that has a folder for each topology, or each blob. */
export abstract class Subtree {
  readonly path: string;
  /** @internal */
  protected readonly layer: Layer;

  /** @internal */
  constructor(layer: Layer, name: string) {
    this.layer = layer;
    this.path = layer.ownPath(name);
  }

  /** The ids that have a folder, sorted. */
  async ids(options: WaitOptions = {}): Promise<string[]> {
    return this.namesIn(this.path, options);
  }

  watchIds(): Observable<string[]> {
    return this.layer.watch((state) => state.watchChildren(this.path).pipe(map(decodeNames)));
  }

  /** Creates the folder. Writes do not need this; it makes the id show in `ids`. */
  async setUp(id: string, options?: WaitOptions): Promise<void> {
    await this.layer.state.mkdirs(this.folder(id), options);
  }

  /** Deletes the folder and all in it. */
  async tearDown(id: string, options: WaitOptions = {}): Promise<void> {
    const { state, ephemerals } = this.layer;
    const folder = this.folder(id);
    const before = [...ephemerals].filter(([path]) => isWithin(path, folder));
    await state.deleteNode(folder, { ...checkOptions(options, ['signal']), recursive: true });
    for (const [path, write] of before) if (ephemerals.get(path) === write) ephemerals.delete(path);
  }

  /** @internal */
  protected folder(...names: string[]): string {
    return names.reduce((path, name) => childPath(path, encodeName(name)), this.path);
  }

  /** @internal */
  protected async namesIn(path: string, options: WaitOptions = {}): Promise<string[]> {
    return decodeNames(await this.layer.state.getChildren(path, checkOptions(options, ['signal'])));
  }
}

/** Storm's `<node>-<port>`. */
export function workerId(worker: Worker): string {
  const { node, port } = parseWith(schemas.worker, worker, GIVEN, 'worker');
  return `${node}-${port}`;
}
