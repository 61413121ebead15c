import { type Observable, takeUntil } from 'rxjs';
import type * as v from 'valibot';
import { type ClusterState, internalsOf } from '../../lib/index.js';
import { childPath, Resource } from '../../lib/support/index.js';
import { Collection, type CollectionOptions } from '../collections/collection.js';
import { Directory } from '../collections/directory.js';
import { ownParser } from '../collections/record-codec.js';

/** What the parts of one `StormClusterState` share. It is the owner of all that it has opened. */
export class Layer extends Resource {
  readonly root: string;
  readonly #state: ClusterState;

  constructor(state: ClusterState, root: string) {
    super(internalsOf(state), 'The StormClusterState');
    this.#state = state;
    this.root = root;
  }

  /** Throws `ClosedError` after `close`. */
  get state(): ClusterState {
    this.lifetime.throwIfOver();
    return this.#state;
  }

  /** The place of one of the layer's own subtrees, which no collection's name can be. */
  ownPath(name: string): string {
    return childPath(this.root, `@${name}`);
  }

  directory(path: string): Directory {
    return new Directory(this.#state, path, this, true);
  }

  /** Records under one of this package's own schemas. */
  collection<T>(
    path: string,
    schema: v.GenericSchema<unknown, T>,
    { untilDeleted, ...options }: CollectionOptions & { untilDeleted?: boolean } = {},
  ): Collection<T> {
    const placement = { owner: this, parse: ownParser(schema), untilDeleted };
    return new Collection<T>(this.#state, path, options, placement);
  }

  /** A stream that completes on `close`. */
  watch<T>(source: (state: ClusterState) => Observable<T>): Observable<T> {
    return source(this.#state).pipe(takeUntil(this.lifetime.ended$));
  }

  protected override shutDown(): Promise<void> {
    return internalsOf(this.#state).releaseKept(this);
  }
}
