import { randomInt } from 'node:crypto';
import { lookup } from 'node:dns/promises';
import type { Host } from '../connect-string.js';

/** Turns the ensemble's host names into addresses, and says which host to try next. */
export class AddressBook {
  readonly #hosts: readonly Host[];
  readonly #known = new Map<Host, Host[]>();
  readonly #lookups = new Map<Host, Promise<Host[]>>();
  #turn: number;

  constructor(hosts: readonly Host[]) {
    this.#hosts = hosts;
    this.#turn = randomInt(hosts.length);
  }

  /** Each host once. The first is random, to spread clients; later rounds go on from the last. */
  *round(): Generator<Host> {
    for (let left = this.#hosts.length; left > 0; left--) {
      yield this.#hosts[this.#turn++ % this.#hosts.length] as Host;
    }
  }

  /**
   * The last known addresses, while a new lookup serves the next round: a slow or failing resolver
   * must not cost a session, and a server that has moved must still be found.
   */
  async addressesOf(host: Host): Promise<Host[]> {
    const pending = this.#lookups.get(host) ?? this.#lookUp(host);
    return this.#known.get(host) ?? pending;
  }

  #lookUp(host: Host): Promise<Host[]> {
    const pending = lookup(host.name, { all: true }).then((found) => {
      const addresses = found.map(({ address }) => ({ name: address, port: host.port }));
      this.#known.set(host, addresses);
      return addresses;
    });
    const forget = (): void => void this.#lookups.delete(host);
    this.#lookups.set(host, pending);
    pending.then(forget, forget);
    return pending;
  }
}
