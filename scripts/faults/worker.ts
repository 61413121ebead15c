import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { ClusterState, ConnectionError } from '../../index.js';
import { ignoring } from '../../lib/errors.js';
import { Bystanders } from './bystanders.js';
import { type FinalReport, now, SESSION_TIMEOUT_MS } from './history.js';
import { Random } from './random.js';
import { Recorder } from './recorder.js';
import { watchView } from './views.js';
import { Workload } from './workload.js';
import { installWrongClock } from './wrong-clock.js';

export type Command = { blockMs: number } | { report: true };

const [connectString = '', name = '', file = '', seed = ''] = process.argv.slice(2);
const random = new Random(`${seed} ${name}`);
const recorder = new Recorder(file);
const trouble = (problem: unknown): void =>
  recorder.write({ type: 'trouble', message: inspect(problem) });
process.on('warning', trouble);
process.on('disconnect', () => process.exit());

const stepClockBack = installWrongClock(random.between(-4000, 4000));

async function connect(): Promise<ClusterState> {
  const options = { sessionTimeoutMs: SESSION_TIMEOUT_MS };
  const state = await ClusterState.connect(connectString, options).catch(ignoring(ConnectionError));
  return state ?? connect();
}

const bystanders = new Bystanders();
const started = (async () => {
  await bystanders.start();
  const [state, quiet] = await Promise.all([connect(), connect()]);
  state.connection$.subscribe((connection) =>
    connection === 'suspended' ? bystanders.openSocket() : bystanders.spawnChild(),
  );
  const workload = new Workload(name, state, recorder, random, stepClockBack);
  workload.start(quiet);
  return { states: [state, quiet], workload, view: watchView(state, trouble) };
})();

async function finalReport(): Promise<FinalReport> {
  const { states, workload, view } = await started;
  await workload.settle();
  const [cpuBefore, idleMs] = [process.cpuUsage(), 1000];
  await sleep(idleMs);
  const { user, system } = process.cpuUsage(cpuBefore);
  return {
    process: name,
    view,
    leads: [...workload.latches]
      .filter(([, latch]) => latch.isLeader)
      .map(([resource]) => resource),
    sessions: states.map((state) => state.inspect().sessionId ?? ''),
    kept: workload.kept,
    idleCpuShare: (user + system) / 1000 / idleMs,
    deafSockets: bystanders.deafSockets,
  };
}

process.on('message', (command: Command) => {
  if ('report' in command) return void finalReport().then((report) => process.send?.({ report }));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, command.blockMs);
  recorder.sampleAll();
});

await started;
for (let round = 0; ; round++) {
  await bystanders.exercise();
  await sleep(100);
  if (round % 30 > 0) continue;
  if (bystanders.deafSockets > 0) trouble('an unrelated socket has gone deaf');
  globalThis.gc?.();
  const [descriptors, heapBytes] = [readdirSync('/dev/fd').length, process.memoryUsage().heapUsed];
  recorder.write({ type: 'health', at: now(), descriptors, heapBytes });
}
