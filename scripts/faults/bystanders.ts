import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

const SOCKETS = 4;
const ECHO_TIMEOUT_MS = 15_000;

/** Unrelated sockets and children in a worker: what the bare binding breaks after a disconnect. */
export class Bystanders {
  deafSockets = 0;
  readonly #server = createServer((socket) => socket.on('error', () => {}).pipe(socket));
  readonly #sockets: Socket[] = [];

  async start(): Promise<void> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    for (let n = 0; n < SOCKETS; n++) this.openSocket();
  }

  /** Right after a disconnect, a new socket gets the descriptor that the binding has just closed. */
  openSocket(): void {
    this.#sockets.push(connect((this.#server.address() as AddressInfo).port, '127.0.0.1'));
  }

  spawnChild(): void {
    spawn('sleep', ['3'], { stdio: 'ignore' });
  }

  /** Every socket must echo before it may be closed. */
  async exercise(): Promise<void> {
    const tested = this.#sockets.length;
    const echo = async (socket: Socket): Promise<void> => {
      socket.write('x');
      await once(socket, 'data', { signal: AbortSignal.timeout(ECHO_TIMEOUT_MS) }).catch(
        () => this.deafSockets++,
      );
    };
    await Promise.all(this.#sockets.map(echo));
    for (const socket of this.#sockets.splice(0, tested - SOCKETS)) socket.destroy();
  }
}
