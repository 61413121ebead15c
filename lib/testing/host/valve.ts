import type { Socket } from 'node:net';

export interface Flow {
  readonly isSilent: boolean;
  readonly delayMs: number;
}

/** One direction of a proxied connection. It holds bytes back as TCP would: late, but in order. */
export class Valve {
  readonly #to: Socket;
  readonly #flow: Flow;
  readonly #held: { dueAt: number; bytes: Buffer | 'end' }[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(to: Socket, flow: Flow) {
    this.#to = to;
    this.#flow = flow;
  }

  pass(bytes: Buffer | 'end'): void {
    this.#held.push({ dueAt: performance.now() + this.#flow.delayMs, bytes });
    this.flush();
  }

  flush(): void {
    clearTimeout(this.#timer);
    while (this.#held[0] && !this.#flow.isSilent) {
      const { dueAt, bytes } = this.#held[0];
      const waitMs = dueAt - performance.now();
      if (waitMs > 0) {
        this.#timer = setTimeout(() => this.flush(), waitMs);
        return;
      }
      this.#held.shift();
      if (bytes === 'end') this.#to.destroySoon();
      else if (this.#to.writable) this.#to.write(bytes);
    }
  }
}

/** Calls back once when the peer has nothing more to send, for whatever reason. */
export function onHangUp(socket: Socket, callback: () => void): void {
  let called = false;
  const once = (): void => {
    if (!called) callback();
    called = true;
  };
  socket.on('end', once).on('close', once).on('error', once);
}
