import { randomUUID } from 'node:crypto';
import { filter } from 'rxjs';
import { checkInteger, checkOptions } from '../../lib/checks.js';
import { Closeable } from '../../lib/closeable.js';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { InvalidOptionError } from '../../lib/errors.js';
import { childPath, normalizePath } from '../../lib/paths.js';
import { firstValue, type WaitOptions, withScope } from '../../lib/waiting.js';
import { Lifetime } from '../support/lifetime.js';
import { localAddress } from '../support/local-address.js';

const READY = 'ready';
const MEMBER = /^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

export interface DoubleBarrierOptions {
  /** How many members must enter before any passes. */
  size: number;
}

/**
 * Curator's `DistributedDoubleBarrier`: members start together and finish together. Closing it
 * withdraws this member without waiting for the others.
 */
export class DoubleBarrier extends Closeable {
  readonly #state: ClusterState;
  readonly #path: string;
  readonly #readyPath: string;
  readonly #size: number;
  readonly #lifetime: Lifetime;
  /** This member's node, and the `ready` node of its round once it has passed. */
  #entry: { path: string; readyZxid?: bigint } | undefined;

  constructor(state: ClusterState, path: string, options: DoubleBarrierOptions) {
    super();
    this.#size = checkInteger('size', checkOptions(options, ['size']).size, 1);
    this.#state = state;
    this.#path = normalizePath(path);
    this.#readyPath = childPath(this.#path, READY);
    this.#lifetime = new Lifetime(clientOf(state).link.closed);
  }

  /** Resolves once `size` members have entered. */
  async enter(options: WaitOptions = {}): Promise<void> {
    if (this.#entry) throw new InvalidOptionError('This member has already entered');
    const state = this.#state;
    const name = randomUUID();
    const entry: { path: string; readyZxid?: bigint } = { path: childPath(this.#path, name) };
    await this.#within(options, async (signal) => {
      this.#entry = entry;
      try {
        // With no member, `ready` is left over from a round that crashed, and would let us through.
        const before = await state.getChildren(this.#path, { signal });
        if (before.includes(READY) && members(before).length === 0) {
          await state.deleteNode(this.#readyPath, { signal });
        }
        await state.setEphemeralNode(entry.path, localAddress(), { signal, containerParent: true });
        const names = await this.#childrenWhere(
          (all) => all.includes(name) && (all.includes(READY) || members(all).length >= this.#size),
          signal,
        );
        if (!names.includes(READY))
          await state.setData(this.#readyPath, localAddress(), { signal });
        entry.readyZxid = (await state.getNode(this.#readyPath, { signal }))?.stat.czxid;
      } catch (error) {
        await this.#withdraw();
        throw error;
      }
    });
  }

  /** Resolves once every member of this round has left. The barrier can then be entered again. */
  async leave(options: WaitOptions = {}): Promise<void> {
    const state = this.#state;
    const entry = this.#entry;
    if (!entry) throw new InvalidOptionError('This member has not entered');
    await this.#within(options, async (signal) => {
      // Listed while our node is there, so that no member of the next round can be among them.
      const round = new Set(
        members(await state.getChildren(this.#path, { signal }).finally(() => this.#withdraw())),
      );
      await this.#childrenWhere((all) => !all.some((name) => round.has(name)), signal);
      const ready = await state.getNode(this.#readyPath, { signal });
      if (ready && ready.stat.czxid === entry.readyZxid) {
        await state.deleteNode(this.#readyPath, { signal });
      }
    });
  }

  protected async shutDown(): Promise<void> {
    this.#lifetime.end(`The barrier on ${this.#path}`, this.#path);
    await this.#withdraw();
  }

  async #withdraw(): Promise<void> {
    const entry = this.#entry;
    this.#entry = undefined;
    if (entry) await this.#state.releaseEphemeralNode(entry.path);
  }

  #within(options: WaitOptions, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const signals = [checkOptions(options, ['signal']).signal, this.#lifetime.signal];
    return withScope(signals, ({ signal }) => work(signal));
  }

  #childrenWhere(isWanted: (names: string[]) => boolean, signal: AbortSignal): Promise<string[]> {
    return firstValue(this.#state.watchChildren(this.#path).pipe(filter(isWanted)), signal);
  }
}

/** A stray node must not stand in for a member. */
function members(names: string[]): string[] {
  return names.filter((name) => MEMBER.test(name));
}
