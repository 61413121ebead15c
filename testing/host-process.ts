import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { Closeable } from '../lib/support/index.js';
import type { HostCall, HostObjects, HostReply } from './host/protocol.js';

type Method = (...args: never[]) => unknown;

/** An object in the host, whose methods have all become asynchronous. */
export type Remote<T> = {
  [K in keyof T]: T[K] extends Method
    ? (...args: Parameters<T[K]>) => Promise<Awaited<ReturnType<T[K]>>>
    : never;
};

/**
 * The process that runs servers and proxies for a test. It keeps forwarding while the test's event
 * loop is blocked, and it cleans up when its channel closes, which even `kill -9` of the test does.
 */
export class HostProcess extends Closeable {
  readonly #child: ChildProcess;
  readonly #exited: Promise<unknown>;
  readonly #pending = new Map<number, (reply: HostReply) => void>();
  #lastId = 0;

  constructor() {
    super();
    this.#child = fork(new URL('./host/main.js', import.meta.url), {
      execArgv: [],
      // Out of reach of Ctrl-C, so that the test still has its servers while it tidies up.
      detached: true,
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    this.#child.on('message', (reply: HostReply) => this.#pending.get(reply.id)?.(reply));
    this.#exited = once(this.#child, 'exit').finally(() => {
      for (const [id, settle] of this.#pending) settle({ id, error: 'The test server is closed' });
    });
  }

  async create<K extends keyof HostObjects>(
    kind: K,
    ...args: ConstructorParameters<HostObjects[K]>
  ): Promise<Remote<InstanceType<HostObjects[K]>>> {
    const target = (await this.#send({ method: kind, args })) as number;
    const get = (_: object, method: string): unknown =>
      method === 'then' ? undefined : (...args: unknown[]) => this.#send({ target, method, args });
    return new Proxy({}, { get }) as Remote<InstanceType<HostObjects[K]>>;
  }

  get isOpen(): boolean {
    return this.#child.connected;
  }

  protected async shutDown(): Promise<void> {
    this.#child.ref();
    if (this.isOpen) this.#child.disconnect();
    await this.#exited;
  }

  #send(call: Omit<HostCall, 'id'>): Promise<unknown> {
    if (!this.isOpen) return Promise.reject(new Error('The test server is closed'));
    const id = ++this.#lastId;
    this.#child.channel?.ref();
    return new Promise((resolve, reject) => {
      this.#pending.set(id, ({ result, error }) => {
        this.#pending.delete(id);
        // A test that forgets to close can still exit.
        if (this.#pending.size === 0 && this.isOpen) {
          this.#child.unref();
          this.#child.channel?.unref();
        }
        if (error === undefined) resolve(result);
        else reject(new Error(error));
      });
      this.#child.send({ ...call, id });
    });
  }
}

/** Runs `start` on a new host, which is closed again if that fails. */
export async function withNewHost<T>(start: (host: HostProcess) => Promise<T>): Promise<T> {
  const host = new HostProcess();
  try {
    return await start(host);
  } catch (error) {
    await host.close();
    throw error;
  }
}
