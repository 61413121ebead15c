// Reports its own memory and CPU while idle: as a leader if given the package and an address,
// else as bare Node.
import { readFileSync } from 'node:fs';

const [duration, entry = '', address] = process.argv.slice(2);
const idleMs = Number(duration);

let importMs = 0;

async function lead(connectString: string): Promise<AsyncDisposable> {
  const startedAt = performance.now();
  const { ClusterState, LeaderLatch } = (await import(entry)) as typeof import('../../index.js');
  importMs = performance.now() - startedAt;
  const state = await ClusterState.connect(connectString);
  const latch = new LeaderLatch(state, '/idle');
  await latch.start();
  await latch.awaitLeadership();
  return state;
}

const pause = (): Promise<void> => new Promise((resolve) => setTimeout(resolve, idleMs));

/** Resident memory less the pages of files, such as Node's own code, which processes share. */
function privateBytes(): number {
  return 1024 * Number(/RssAnon:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))?.[1]);
}

async function report(): Promise<void> {
  await using state = address ? await lead(address) : undefined;
  // The first pause lets V8 finish compiling, and give back what start-up has used.
  await pause();
  const before = process.cpuUsage();
  await pause();
  const { user, system } = process.cpuUsage(before);
  const cpuPercent = (user + system) / 10 / idleMs;
  console.log(process.memoryUsage.rss() / 1e6, privateBytes() / 1e6, cpuPercent, importMs);
}

void report();
