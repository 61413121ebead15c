import { distinctUntilChanged, EMPTY, mergeMap, type Observable, of } from 'rxjs';
import { checkFunction, checkOptions } from '../../lib/checks.js';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { normalizePath } from '../../lib/paths.js';
import type { WaitOptions } from '../../lib/waiting.js';
import { ErrorStream } from '../support/error-stream.js';

/** How a value is stored. Both directions throw on what does not fit. */
export interface Codec<Value, Input> {
  encode(value: Input | Value): Buffer;
  /** `data` is `undefined` for no node. */
  decode(data: Buffer | undefined, path: string): Value;
}

/** One value in one persistent node. It needs no start, and caches nothing. */
export abstract class SharedNode<Value, Input = Value> {
  readonly #state: ClusterState;
  readonly #path: string;
  readonly #codec: Codec<Value, Input>;
  readonly #errors = new ErrorStream();

  /** @internal */
  constructor(state: ClusterState, path: string, codec: Codec<Value, Input>) {
    clientOf(state);
    this.#state = state;
    this.#path = normalizePath(path);
    this.#codec = codec;
  }

  /** The value now and after each change. Bytes that do not fit are skipped, and go to `errors$`. */
  get value$(): Observable<Value> {
    return this.#state.watchData(this.#path).pipe(
      mergeMap((data) => {
        try {
          return of(this.#decode(data));
        } catch (error) {
          this.#errors.report(error);
          return EMPTY;
        }
      }),
      distinctUntilChanged((a, b) => this.#codec.encode(a).equals(this.#codec.encode(b))),
    );
  }

  /** What `value$` has skipped. Unobserved, these are process warnings. */
  get errors$(): Observable<Error> {
    return this.#errors.errors$;
  }

  async get(options: WaitOptions = {}): Promise<Value> {
    return this.#decode(await this.#state.getData(this.#path, checkOptions(options, ['signal'])));
  }

  async set(value: Input, options: WaitOptions = {}): Promise<void> {
    checkOptions(options, ['signal']);
    await this.#state.setData(this.#path, this.#codec.encode(value), options);
  }

  /** Applies `change` atomically, as `ClusterState.update` does, and returns the new value. */
  async update(change: (old: Value) => Input, options: WaitOptions = {}): Promise<Value> {
    checkFunction('change', change);
    const updater = (old?: Buffer): Buffer => this.#codec.encode(change(this.#decode(old)));
    checkOptions(options, ['signal']);
    return this.#decode(await this.#state.update(this.#path, updater, options));
  }

  /** Sets the value only if it equals `expected`, and tells whether it did. */
  async compareAndSet(expected: Input, value: Input, options?: WaitOptions): Promise<boolean> {
    const wanted = this.#codec.encode(expected);
    this.#codec.encode(value);
    const mismatch = new Error('The value differs');
    const swap = (old: Value): Input => {
      if (this.#codec.encode(old).equals(wanted)) return value;
      throw mismatch;
    };
    return this.update(swap, options).then(
      () => true,
      (error: unknown) => (error === mismatch ? false : Promise.reject(error)),
    );
  }

  #decode(data: Buffer | undefined): Value {
    return this.#codec.decode(data, this.#path);
  }
}
