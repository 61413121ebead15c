import { distinctUntilChanged, EMPTY, mergeMap, type Observable, of } from 'rxjs';
import type { ClusterState, FenceOptions } from '../../lib/index.js';
import {
  checkFunction,
  checkOptions,
  deepCopy,
  ErrorStream,
  normalizePath,
  ofValues,
  sameData,
  unpooled,
  type WaitOptions,
} from '../../lib/support/index.js';
import { checkState } from '../support/client.js';

/** Converts between a value and a node's data. Both directions throw on input that does not fit. */
export interface Codec<Value, Input> {
  encode(value: Input | Value): Buffer;
  /** `data` is `undefined` if the node does not exist. */
  decode(data: Buffer | undefined, path: string): Value;
}

/**
 * A single value that is stored in one persistent node. It does not need to be started, and caches
 * nothing.
 */
export abstract class SharedNode<Value, Input = Value> {
  readonly #state: ClusterState;
  readonly #path: string;
  readonly #codec: Codec<Value, Input>;
  readonly #errors: ErrorStream;

  /** @internal */
  constructor(state: ClusterState, path: string, codec: Codec<Value, Input>) {
    this.#errors = new ErrorStream(checkState(state).report);
    this.#state = state;
    this.#path = normalizePath(path);
    this.#codec = codec;
  }

  /**
   * Emits the value, now and after each change. Data that cannot be decoded is skipped, and
   * reported on `errors$`. It completes when the client is closed. It fails with
   * {@link NoAuthError} if an ACL denies reading the node.
   */
  get value$(): Observable<Value> {
    return ofValues(
      this.#state.watchData(this.#path).pipe(
        mergeMap((data) => {
          try {
            return of(this.#decode(data));
          } catch (error) {
            this.#errors.report(error);
            return EMPTY;
          }
        }),
        distinctUntilChanged(sameData, (value) => unpooled(this.#codec.encode(value))),
      ),
    );
  }

  /**
   * Emits an {@link InvalidDataError} whenever `value$` skips data. While nobody subscribes, the
   * errors go to the client's `errors$`. It never completes or fails.
   */
  get errors$(): Observable<Error> {
    return this.#errors.errors$;
  }

  /**
   * Reads the value from the server.
   *
   * @returns The stored value. If the node does not exist, it is the seed, or 0 for an
   *   `AtomicLong`.
   * @throws {@link InvalidDataError} if the value is a number, and the stored data has the wrong
   *   length.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async get(options: WaitOptions = {}): Promise<Value> {
    return this.#decode(await this.#state.getData(this.#path, checkOptions(options, ['signal'])));
  }

  /**
   * Writes the value, whatever it was before. A missing node is created.
   *
   * @returns Resolves once the value is stored.
   * @throws {@link InvalidOptionError} if the value has the wrong type, or is out of range.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async set(value: Input, options: FenceOptions = {}): Promise<void> {
    checkOptions(options, ['fence', 'signal']);
    await this.#state.setData(this.#path, this.#codec.encode(value), options);
  }

  /**
   * Changes the value atomically, as {@link ClusterState.update} does. The change is never applied
   * twice, even if a reply is lost.
   *
   * @param change Computes the new value from the old, or returns `undefined` to write nothing. It
   *   must be synchronous, and runs again whenever another write came in between.
   * @returns The new value, or the old one if nothing was written.
   * @throws Whatever `change` throws.
   * @throws {@link InvalidOptionError} if the new value has the wrong type, or is out of range.
   * @throws {@link InvalidDataError} if the value is a number, and the stored data has the wrong
   *   length.
   * @throws {@link ContentionError} if other writers kept coming first until the call's time was
   *   up.
   * @throws {@link NodeReplacedError} if another client deleted and recreated the node during the
   *   call. The write was applied to the new node.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async update(
    change: (old: Value) => Input | undefined,
    options: FenceOptions = {},
  ): Promise<Value> {
    checkFunction('change', change);
    checkOptions(options, ['fence', 'signal']);
    const updater = (old?: Buffer): Buffer | undefined => {
      const next = change(this.#decode(old));
      return next === undefined ? undefined : this.#codec.encode(next);
    };
    return this.#decode(await this.#state.update(this.#path, updater, options));
  }

  /**
   * Sets the value atomically, but only if it equals `expected`. It compares values, and not the
   * node's version.
   *
   * @returns Whether the value was set.
   * @throws {@link InvalidOptionError} if either value has the wrong type, or is out of range.
   * @throws {@link InvalidDataError} if the value is a number, and the stored data has the wrong
   *   length.
   * @throws {@link ContentionError} if other writers kept coming first until the call's time was
   *   up.
   * @throws {@link NodeReplacedError} if another client deleted and recreated the node during the
   *   call. The write was applied to the new node.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async compareAndSet(expected: Input, value: Input, options?: FenceOptions): Promise<boolean> {
    const wanted = this.#codec.encode(expected);
    this.#codec.encode(value);
    const next = deepCopy(value);
    let isEqual = false;
    await this.update((old) => {
      isEqual = this.#codec.encode(old).equals(wanted);
      return isEqual ? next : undefined;
    }, options);
    return isEqual;
  }

  #decode(data: Buffer | undefined): Value {
    return this.#codec.decode(data, this.#path);
  }
}
