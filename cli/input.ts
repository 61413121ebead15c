import { addAbortSignal } from 'node:stream';
import { uninterrupted } from './exit.js';
import { note } from './output.js';

/** All of standard input. It stops as soon as there is too much, and names `limit` in the error. */
export async function readInput(maxBytes: number, limit: string): Promise<Buffer> {
  if (process.stdin.isTTY) note('Reading standard input. End it with Ctrl-D.');
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of addAbortSignal(uninterrupted.signal, process.stdin)) {
      chunks.push(chunk as Buffer);
      bytes += (chunk as Buffer).length;
      if (bytes > maxBytes) throw new Error(`Standard input has over ${maxBytes} bytes, ${limit}`);
    }
  } finally {
    uninterrupted.throwIfOver();
  }
  return Buffer.concat(chunks);
}
