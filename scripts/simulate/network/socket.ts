import { EventEmitter } from 'node:events';
import type { OnReadOpts } from 'node:net';
import type { Process } from '../time/process.js';
import { Timer } from '../time/timer.js';

/** What can reach a client. */
export type Arrival = Buffer | 'connect' | 'end' | 'reset' | 'refusal';

export interface Outlet {
  write(bytes: Buffer): void;
  hangUp(isReset: boolean): void;
}

/** As much of `net.Socket` as the wire driver uses. */
export class Socket extends EventEmitter {
  readyState: 'opening' | 'open' | 'closed' = 'opening';
  readonly localAddress: string;
  readonly #process: Process;
  readonly #outlet: Outlet;
  #onread: OnReadOpts | undefined;
  #timeout: Timer | undefined;
  #hasRef = true;
  /** The bytes of the read that is due, which later arrivals join. */
  #unread: Buffer[] | undefined;

  constructor(process: Process, localAddress: string, outlet: Outlet) {
    super();
    this.#process = process;
    this.localAddress = localAddress;
    this.#outlet = outlet;
    process.handles.add(this);
  }

  readInto(onread: OnReadOpts | undefined): this {
    this.#onread = onread;
    return this;
  }

  /** Called by the network. The process sees it in its next turn. */
  receive(arrival: Arrival): void {
    if (typeof arrival === 'string')
      return this.#process.enqueue('io', () => this.#handle(arrival));
    if (this.#unread) return void this.#unread.push(arrival);
    const chunks = (this.#unread = [arrival]);
    this.#process.enqueue('io', () => {
      this.#unread = undefined;
      this.#read(chunks.length === 1 ? arrival : Buffer.concat(chunks));
    });
  }

  write(bytes: Buffer | string): boolean {
    if (this.readyState !== 'closed' && this.#process.isAlive)
      this.#outlet.write(Buffer.from(bytes));
    return true;
  }

  destroy(): this {
    return this.#close(false);
  }

  resetAndDestroy(): this {
    return this.#close(true);
  }

  setTimeout(delayMs: number, callback: () => void): this {
    this.#timeout = new Timer(this.#process, 'timeout', callback, delayMs).unref();
    return this;
  }

  setNoDelay(): this {
    return this;
  }

  hasRef(): boolean {
    return this.#hasRef;
  }

  unref(): this {
    this.#hasRef = false;
    return this;
  }

  #read(bytes: Buffer): void {
    if (this.readyState === 'closed') return;
    const onread = this.#onread;
    if (!onread) return void this.emit('data', bytes);
    const { buffer } = onread;
    const target = typeof buffer === 'function' ? buffer() : buffer;
    // As Node does, it overwrites the last read, which exposes a client that keeps a slice of that.
    for (let at = 0; at < bytes.length; at += target.length)
      onread.callback(bytes.copy(target, 0, at), target);
  }

  #handle(event: Exclude<Arrival, Buffer>): void {
    if (this.readyState === 'closed') return;
    if (event === 'connect') {
      this.readyState = 'open';
      return void this.emit('connect');
    }
    if (event === 'end') this.emit('end');
    else {
      const [syscall, code] =
        event === 'reset' ? ['read', 'ECONNRESET'] : ['connect', 'ECONNREFUSED'];
      this.emit('error', Object.assign(new Error(`${syscall} ${code}`), { syscall, code }));
    }
    this.destroy();
  }

  #close(isReset: boolean): this {
    if (this.readyState === 'closed') return this;
    this.readyState = 'closed';
    this.#timeout?.close();
    this.#process.handles.delete(this);
    this.#outlet.hangUp(isReset);
    this.#process.enqueue('immediates', () => this.emit('close'));
    return this;
  }
}
