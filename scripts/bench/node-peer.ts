// Answers each line `work address path size` with a figure, as the Java and Python peers do.
import { createInterface } from 'node:readline';
import { ours } from './ours.js';
import { binding, pure } from './plain-clients.js';
import type { Timed } from './work.js';

const clients: Record<string, Record<string, Timed | undefined>> = { ours, binding, pure };

for await (const line of createInterface(process.stdin)) {
  const [work = '', address = '', path = '', size] = line.split(' ');
  console.log((await clients[process.argv[2] ?? '']?.[work]?.(address, path, Number(size))) ?? NaN);
}
