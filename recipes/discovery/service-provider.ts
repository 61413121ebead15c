import { randomInt } from 'node:crypto';
import { type Observable, ReplaySubject, takeUntil } from 'rxjs';
import { checkChoice, checkInteger, checkOptions } from '../../lib/checks.js';
import { Closeable } from '../../lib/closeable.js';
import { firstValue, type WaitOptions } from '../../lib/waiting.js';
import { Lifetime } from '../support/lifetime.js';
import type { ServiceInstance } from './service-instance.js';

export interface ProviderOptions {
  /** Default `'round-robin'`. */
  strategy?: 'round-robin' | 'random';
  /** For how long `noteError` has an instance skipped. Default 30,000. */
  downMs?: number;
}

/** Picks among the enabled instances of one service, from a watched copy of them. */
export class ServiceProvider extends Closeable {
  readonly #instances = new ReplaySubject<ServiceInstance[]>(1);
  readonly #downUntil = new Map<string, number>();
  readonly #lifetime: Lifetime;
  readonly #isRandom: boolean;
  readonly #downMs: number;
  #lastId: string | undefined;

  /** @internal */
  constructor(
    instances$: Observable<ServiceInstance[]>,
    options: ProviderOptions,
    parent: AbortSignal,
  ) {
    super();
    const { strategy = 'round-robin', downMs = 30_000 } = checkOptions(options, [
      'strategy',
      'downMs',
    ]);
    this.#isRandom = checkChoice('strategy', strategy, ['round-robin', 'random']) === 'random';
    this.#downMs = checkInteger('downMs', downMs, 0);
    this.#lifetime = new Lifetime(parent);
    instances$.pipe(takeUntil(this.#lifetime.ended$)).subscribe(this.#instances);
  }

  /** `undefined` if no instance is enabled and up. Only the first call waits for ZooKeeper. */
  async get(options: WaitOptions = {}): Promise<ServiceInstance | undefined> {
    const { signal } = checkOptions(options, ['signal']);
    const all = await firstValue(this.#instances, signal, this.#lifetime.signal);
    for (const [id, until] of this.#downUntil) {
      if (until <= performance.now()) this.#downUntil.delete(id);
    }
    const usable = all.filter(({ id, enabled }) => enabled && !this.#downUntil.has(id));
    if (usable.length === 0) return undefined;
    if (this.#isRandom) return usable[randomInt(usable.length)];
    // By id and not by index, so that no instance is passed over when the list changes.
    const next =
      usable.find(({ id }) => this.#lastId === undefined || id > this.#lastId) ?? usable[0];
    this.#lastId = next?.id;
    return next;
  }

  /** Skips the instance for `downMs`. */
  noteError({ id }: Pick<ServiceInstance, 'id'>): void {
    this.#downUntil.set(id, performance.now() + this.#downMs);
  }

  protected shutDown(): Promise<void> {
    this.#lifetime.end('The service provider');
    return Promise.resolve();
  }
}
