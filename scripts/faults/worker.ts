import { openSync, readdirSync, writeSync } from 'node:fs';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { type FinalReport, now, roleOf } from '../harness/history.js';
import type { Host } from '../harness/host.js';
import type { Plan } from '../harness/plan.js';
import { Random } from '../harness/random.js';
import { type Command, Worker } from '../harness/worker.js';
import { Bystanders } from './bystanders.js';
import { installWrongClock } from './wrong-clock.js';

export interface Setup extends Pick<Host, 'name' | 'connectString' | 'driver'> {
  readonly plan: Plan;
  readonly file: string;
}

export type Question =
  { blockMs: number } | { busyMs: number } | { command: Command } | { report: true };
export type Message = { granted: string } | { id: number; answer: unknown };

const BUSY_TURN_MS = 25;
const SAMPLE_INTERVAL_MS = 20;
const IDLE_MS = 1000;

const { plan, file, name, connectString, driver } = JSON.parse(process.argv[2] ?? '') as Setup;
const history = openSync(file, 'a');
const tell = (message: Message): unknown => process.send?.(message);
const bystanders = new Bystanders();
await bystanders.start();

const worker = new Worker(plan, {
  name,
  connectString,
  driver,
  // Straight to the file, so that `kill -9` loses none of it.
  record: (report) => writeSync(history, `${JSON.stringify({ ...report, at: now() })}\n`),
  granted: (grant) => tell({ granted: roleOf(grant) }),
  stepClockBack: installWrongClock(new Random(`${plan.seed} ${name} clock`).between(-4000, 4000)),
  crash: () => process.kill(process.pid, 'SIGKILL'),
});
const { recorder } = worker;

async function finalReport(): Promise<FinalReport> {
  await worker.settle();
  const cpuBefore = process.cpuUsage();
  await sleep(IDLE_MS);
  const { user, system } = process.cpuUsage(cpuBefore);
  const idleCpuShare = (user + system) / 1000 / IDLE_MS;
  return { ...(await worker.report()), idleCpuShare, deafSockets: bystanders.deafSockets };
}

/** The holders are asked before any timer can run. */
function block(durationMs: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs);
  recorder.sample();
}

async function keepBusy(durationMs: number): Promise<void> {
  for (const end = now() + durationMs; now() < end; await nextTurn()) block(BUSY_TURN_MS);
}

async function answer(question: Question): Promise<unknown> {
  if ('report' in question) return finalReport();
  if ('command' in question) return worker.obey(question.command);
  return 'busyMs' in question ? keepBusy(question.busyMs) : block(question.blockMs);
}

process.on('warning', worker.onError);
process.on('disconnect', () => process.exit());
process.on('message', ({ id, question }: { id: number; question: Question }) => {
  void answer(question).then((answer) => tell({ id, answer }));
});
setInterval(() => recorder.sample(), SAMPLE_INTERVAL_MS);

(await worker.started).workload.state.connection$.subscribe((connection) =>
  connection === 'suspended' ? bystanders.openSocket() : bystanders.spawnChild(),
);
for (let round = 0; ; round++) {
  await bystanders.exercise();
  await sleep(100);
  if (round % 30 > 0) continue;
  if (bystanders.deafSockets > 0) recorder.write({ type: 'trouble', message: 'has a deaf socket' });
  globalThis.gc?.();
  const [descriptors, heapBytes] = [readdirSync('/dev/fd').length, process.memoryUsage().heapUsed];
  recorder.write({ type: 'health', descriptors, heapBytes });
}
