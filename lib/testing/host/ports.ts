import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';

export const LOOPBACK = '127.0.0.1';

export interface Address {
  readonly host: string;
  readonly port: number;
}

export async function listen(onSocket: (socket: Socket) => void, port = 0): Promise<Server> {
  const server = createServer({ noDelay: true, allowHalfOpen: true }, onSocket);
  await once(server.listen(port, LOOPBACK), 'listening');
  return server;
}

export function portOf(server: Server): number {
  return (server.address() as AddressInfo).port;
}

/**
 * Five-digit ports below the range that the system gives to outgoing connections, one of which
 * could otherwise take the port of a stopped server.
 */
export class Ports {
  readonly #given = new Set<number>();

  async take(): Promise<number> {
    for (;;) {
      const port = randomInt(12_000, 32_000);
      if (this.#given.has(port)) continue;
      this.#given.add(port);
      const server = await listen((socket) => socket.destroy(), port).catch(() => undefined);
      if (!server) continue;
      await once(server.close(), 'close');
      return port;
    }
  }
}
