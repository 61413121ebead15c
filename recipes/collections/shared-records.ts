import { deepCopy, deepFreeze } from '../../lib/support/index.js';

/**
 * Records that many readers share, and none can change for another. A value is frozen. One that
 * freezing cannot protect, such as bytes, is copied each time that it is read.
 */
export class SharedRecords<T> {
  readonly #values = new Map<string, T>();
  #unprotected: WeakSet<object> | undefined;

  get size(): number {
    return this.#values.size;
  }

  get(key: string): T | undefined {
    return this.#handOut(this.#values.get(key));
  }

  /** The caller must not use the value afterwards. */
  set(key: string, value: T): void {
    if (!deepFreeze(value)) (this.#unprotected ??= new WeakSet()).add(value as object);
    this.#values.set(key, value);
  }

  /** Takes over all the values of `other`. */
  merge(other: SharedRecords<T>): void {
    for (const [key, value] of other.#values) {
      if (other.#unprotected?.has(value as object)) this.set(key, value);
      else this.#values.set(key, value);
    }
  }

  delete(key: string): boolean {
    return this.#values.delete(key);
  }

  /**
   * A map that later changes leave as it is. Values are copied only when they are read, so that a
   * change of one record does not cost a copy of all the others' bytes.
   */
  snapshot(): ReadonlyMap<string, T> {
    const map = new Map(this.#values);
    if (!this.#unprotected) return map;
    const handOut = this.#handOut.bind(this);
    const get = (key: string): T | undefined =>
      handOut(Map.prototype.get.call(map, key) as T | undefined);
    function* entries(): Generator<[string, T]> {
      for (const key of map.keys()) yield [key, get(key) as T];
    }
    return withMethods(map, {
      get,
      entries,
      [Symbol.iterator]: entries,
      *values() {
        for (const [, value] of entries()) yield value;
      },
      forEach(visit: (value: T, key: string, all: Map<string, T>) => void, self?: unknown) {
        for (const [key, value] of entries()) visit.call(self, value, key, map);
      },
    });
  }

  /** As `snapshot`, for a map that several readers get. */
  frozenSnapshot(): ReadonlyMap<string, T> {
    const refuse = (): never => {
      throw new TypeError('All readers of a cache share this map. To change it, make a copy');
    };
    const methods = { set: refuse, delete: refuse, clear: refuse };
    return Object.freeze(withMethods(this.snapshot(), methods));
  }

  #handOut(value: T | undefined): T | undefined {
    return this.#unprotected?.has(value as object) ? deepCopy(value) : value;
  }
}

/** Unlike an instance of a subclass, the result is still deeply equal to an ordinary `Map`. */
function withMethods<M extends object>(map: M, methods: Record<string | symbol, unknown>): M {
  for (const name of Reflect.ownKeys(methods)) {
    Object.defineProperty(map, name, { value: methods[name] });
  }
  return map;
}
