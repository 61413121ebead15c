import dns from 'node:dns/promises';
import { isIP } from 'node:net';
import { performance } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import type { Address } from '../driver/transport.js';
import { asError } from '../errors.js';
import type { Lifetime } from '../support/lifetime.js';
import { Notifier } from '../support/waiting.js';
import { formatHost, type Host } from './connect-string.js';

interface Entry {
  readonly host: Host;
  addresses: Address[];
  isLookingUp: boolean;
  lookUpFailure?: Error;
}

interface Trouble {
  readonly at: number;
  readonly error: Error;
}

export const keyOf = ({ ip, port }: Address): string => formatHost({ name: ip, port });

/** Turns the ensemble's names into addresses, and says which address to try next. */
export class AddressBook {
  #entries: Entry[] = [];
  readonly #troubles = new Map<string, Trouble>();
  readonly #lookedUp = new Notifier();

  constructor(hosts: readonly Host[]) {
    this.replaceHosts(hosts);
  }

  get hostCount(): number {
    return this.#entries.length;
  }

  /** New names are looked up with the next `refresh`. */
  replaceHosts(hosts: readonly Host[]): void {
    const known = new Map(this.#entries.map((entry) => [formatHost(entry.host), entry]));
    this.#entries = hosts.map(
      (host) =>
        known.get(formatHost(host)) ?? {
          host,
          addresses: isIP(host.name) ? [{ ...host, ip: host.name }] : [],
          isLookingUp: false,
        },
    );
  }

  /**
   * Looks every name up again, as servers may have moved. A slow or failing resolver must not cost
   * a session, so after `waitMs` the last known addresses serve, and later answers join when they come.
   */
  async refresh(waitMs: number, until: Lifetime): Promise<void> {
    for (const entry of this.#entries) if (!isIP(entry.host.name)) void this.#lookUp(entry);
    let isLate = false;
    const timer = setTimeout(() => {
      isLate = true;
      this.#lookedUp.notify();
    }, waitMs);
    try {
      while (!isLate && this.#entries.some(({ isLookingUp }) => isLookingUp)) {
        await this.#lookedUp.wait(until);
      }
    } finally {
      clearTimeout(timer);
    }
  }

  /**
   * An address that is not in `tried`: a random one of those that never failed, which spreads
   * clients, or else the one that failed longest ago.
   */
  next(tried: ReadonlySet<string>): Address | undefined {
    const failedAt = (address: Address): number => this.#troubles.get(keyOf(address))?.at ?? -1;
    const untried = this.#addresses.filter((address) => !tried.has(keyOf(address)));
    const oldest = Math.min(...untried.map(failedAt));
    const best = untried.filter((address) => failedAt(address) === oldest);
    return best[Math.floor(Math.random() * best.length)];
  }

  recordFailure(address: Address, error: Error): void {
    this.#troubles.set(keyOf(address), { at: performance.now(), error });
  }

  /** The latest failure of all. */
  get lastFailure(): Error | undefined {
    const [latest] = [...this.#troubles.values()].sort((a, b) => b.at - a.at);
    return latest?.error ?? this.#entries.find((entry) => entry.lookUpFailure)?.lookUpFailure;
  }

  /** Each host, and what went wrong with it last. */
  describeFailures(): string {
    const describe = ({ host, addresses, lookUpFailure }: Entry): string => {
      const problems = addresses.map((address) => {
        const problem = this.#troubles.get(keyOf(address))?.error.message ?? 'no answer';
        return addresses.length > 1 ? `${address.ip}: ${problem}` : problem;
      });
      if (lookUpFailure) problems.push(lookUpFailure.message);
      return `${formatHost(host)} (${problems.join('; ') || 'no answer from the resolver'})`;
    };
    return this.#entries.map(describe).join(', ');
  }

  get #addresses(): Address[] {
    return this.#entries.flatMap(({ addresses }) => addresses);
  }

  async #lookUp(entry: Entry): Promise<void> {
    if (entry.isLookingUp) return;
    entry.isLookingUp = true;
    try {
      const found = await dns.lookup(entry.host.name, { all: true });
      entry.addresses = found.map(({ address }) => ({ ...entry.host, ip: address }));
      entry.lookUpFailure = undefined;
      const current = new Set(this.#addresses.map(keyOf));
      for (const key of this.#troubles.keys()) if (!current.has(key)) this.#troubles.delete(key);
    } catch (error) {
      entry.lookUpFailure = asError(error);
    }
    entry.isLookingUp = false;
    this.#lookedUp.notify();
  }
}
