import { randomInt } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { type Observable, ReplaySubject, takeUntil } from 'rxjs';
import {
  checkChoice,
  checkFunction,
  checkInteger,
  checkOptions,
  checkString,
  firstValue,
  type Owner,
  refuseOptions,
  Resource,
  type WaitOptions,
} from '../../lib/support/index.js';
import type { ServiceInstance } from './instance-types.js';
import { isDrainedInSpring } from './spring.js';

export interface ProviderOptions {
  /** Default `'round-robin'`. */
  strategy?: 'round-robin' | 'random';
  /** For how long `noteError` has an instance skipped. Default 30,000. */
  downMs?: number;
  /** Skips the instances for which it is false. It is asked at each `get`. */
  filter?: (instance: ServiceInstance) => boolean;
}

/** Picks among the instances of one service that are neither disabled nor drained, from a watched copy of them. */
export class ServiceProvider extends Resource {
  readonly #instances = new ReplaySubject<ServiceInstance[]>(1);
  readonly #downUntil = new Map<string, number>();
  readonly #isRandom: boolean;
  readonly #downMs: number;
  readonly #filter: (instance: ServiceInstance) => boolean;
  #lastId: string | undefined;

  /** @internal */
  constructor(instances$: Observable<ServiceInstance[]>, options: ProviderOptions, owner: Owner) {
    super(owner, 'The service provider');
    const {
      strategy = 'round-robin',
      downMs = 30_000,
      filter = () => true,
    } = checkOptions(options, ['strategy', 'downMs', 'filter']);
    this.#isRandom = checkChoice('strategy', strategy, ['round-robin', 'random']) === 'random';
    this.#downMs = checkInteger('downMs', downMs, 0);
    this.#filter = checkFunction('filter', filter);
    instances$.pipe(takeUntil(this.lifetime.ended$)).subscribe(this.#instances);
  }

  /** `undefined` if no instance is left to pick. Only the first call waits for ZooKeeper. */
  async get(options: WaitOptions = {}): Promise<ServiceInstance | undefined> {
    const { signal } = checkOptions(options, ['signal']);
    const all = await firstValue(this.#instances, signal, this.lifetime);
    for (const [id, until] of this.#downUntil) {
      if (until <= performance.now()) this.#downUntil.delete(id);
    }
    const eligible = all.filter(
      (each) => each.enabled && !isDrainedInSpring(each) && this.#filter(each),
    );
    const usable = eligible.filter(({ id }) => !this.#downUntil.has(id));
    if (usable.length === 0) {
      // One that has failed may have recovered, which is better than none.
      const downUntil = ({ id }: ServiceInstance): number => this.#downUntil.get(id) ?? 0;
      return eligible.sort((a, b) => downUntil(a) - downUntil(b))[0];
    }
    if (this.#isRandom) return usable[randomInt(usable.length)];
    // By id and not by index, so that no instance is passed over when the list changes.
    const next =
      usable.find(({ id }) => this.#lastId === undefined || id > this.#lastId) ?? usable[0];
    this.#lastId = next?.id;
    return next;
  }

  /** Skips the instance for `downMs`. If all are skipped, `get` gives the one that failed longest ago. */
  noteError(instance: Pick<ServiceInstance, 'id'>, ...extra: []): void {
    refuseOptions('noteError', extra);
    const id = checkString("The instance's id", instance?.id);
    this.#downUntil.set(id, performance.now() + this.#downMs);
  }
}
