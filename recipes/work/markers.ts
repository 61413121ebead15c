import * as v from 'valibot';
import { type ClusterState, type Hold, internalsOf, InvalidDataError } from '../../lib/index.js';
import { childPath, ignoreRace, ignoring, mapInBulk } from '../../lib/support/index.js';
import type { LockOptions } from '../locks/lock.js';
import { Mutex } from '../locks/mutex.js';
import { wholeNumber } from '../support/json.js';
import { isOutage, throughOutages } from '../support/outages.js';
import { ServerClock } from '../support/server-clock.js';
import { versioned } from '../support/versioned.js';

const LONGEST_SWEEP_INTERVAL_MS = 3_600_000;

const MARKER = versioned<{ token: string; rememberMs: number }>('version', {
  token: v.string(),
  rememberMs: wholeNumber(1),
});

interface Marker {
  readonly token: string;
  /** By the server's clock. */
  readonly expiresAt: number;
  /** Of its node. */
  readonly version: number;
}

/** The completed keys of one job. A key's marker is written and deleted only under its lock. */
export class Markers {
  constructor(
    private readonly state: ClusterState,
    private readonly path: string,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Its directory is a container, or each key would leave one behind. */
  lock(name: string, options?: LockOptions): Mutex {
    const path = childPath(this.path, `locks/${name}`);
    return new Mutex(this.state, path, { ...options, removeWhenEmpty: true });
  }

  runningPath(name: string): string {
    return childPath(this.path, `running/${name}`);
  }

  async isRemembered(name: string): Promise<boolean> {
    const marker = await this.#read(name);
    return marker !== undefined && marker.expiresAt > (await this.#serverTime());
  }

  /** Resolves once the hold's marker is stored. An abort ends only the wait for an outage to pass. */
  async commit(name: string, hold: Hold, rememberMs: number): Promise<void> {
    const token = String(hold.token);
    const data = MARKER.encode({ token, rememberMs });
    const path = this.#pathOf(name);
    await throughOutages(async () => {
      try {
        // It overwrites, as an expired marker may still be there.
        await this.state.setData(path, data, { fence: hold });
      } catch (error) {
        if (!isOutage(error) || (await this.#read(name))?.token !== token) throw error;
      }
    }, this.signal);
  }

  /** Deletes expired markers, unless some client has done so lately. */
  async sweep(rememberMs: number): Promise<void> {
    const { state, signal } = this;
    const path = childPath(this.path, 'swept');
    const [now, last] = await Promise.all([this.#serverTime(), state.getNode(path, { signal })]);
    const intervalMs = Math.min(rememberMs, LONGEST_SWEEP_INTERVAL_MS);
    if (last && now - last.stat.mtime < intervalMs) return;
    const isOurTurn = await (last
      ? state.setData(path, '', { version: last.stat.version, signal }).catch(ignoreRace)
      : state.create(path, '', { signal }).catch(ignoreRace));
    if (!isOurTurn) return;
    const names = await state.getChildren(childPath(this.path, 'done'), { signal });
    await mapInBulk(names, (name) => this.#forget(name, now).catch(ignoring(InvalidDataError)));
  }

  async #forget(name: string, now: number): Promise<void> {
    const { signal } = this;
    const marker = await this.#read(name);
    if (!marker || marker.expiresAt > now) return;
    await using fence = await this.lock(name).tryAcquire({ signal });
    // The key may have run again since the first look.
    if (!fence || (await this.#read(name))?.token !== marker.token) return;
    const options = { version: marker.version, fence, signal };
    await this.state.deleteNode(this.#pathOf(name), options).catch(ignoreRace);
  }

  async #read(name: string): Promise<Marker | undefined> {
    const path = this.#pathOf(name);
    const node = await internalsOf(this.state).getNodeEventually(path, this.signal);
    if (!node) return undefined;
    const { token, rememberMs } = MARKER.decode(node.data, path);
    return { token, expiresAt: node.stat.mtime + rememberMs, version: node.stat.version };
  }

  #serverTime(): Promise<number> {
    const clock = new ServerClock(this.state, childPath(this.path, 'clock'));
    return throughOutages(() => clock.read(this.signal), this.signal);
  }

  #pathOf(name: string): string {
    return childPath(this.path, `done/${name}`);
  }
}
