import { networkInterfaces } from 'node:os';

let address: string | undefined;

/** What Curator stores in a node that is given no data, so that operators can tell whose it is. */
export function localAddress(): string {
  return (address ??=
    Object.values(networkInterfaces())
      .flat()
      .find((entry) => entry?.family === 'IPv4' && !entry.internal)?.address ?? '127.0.0.1');
}
