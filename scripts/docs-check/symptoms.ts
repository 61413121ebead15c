// A bad night: one function for each symptom of docs/operating/on-call.md, made with the real recipes.
import { filter, firstValueFrom } from 'rxjs';
import {
  ClusterState,
  LeaderLatch,
  Mutex,
  runOnce,
  Schedule,
  StormClusterState,
  WorkQueue,
} from '../../index.js';
import { sleep, whenEnded } from '../../lib/support/index.js';
import { startEnsemble } from '../../testing/index.js';

export interface Stage {
  readonly connectString: string;
  /** Kills the second server too, for good. The commands that need a quorum must come first. */
  loseQuorum(): Promise<void>;
}

/** Runs `work` against an ensemble that has every symptom, and has lost its third server. */
export async function withSymptoms<T>(work: (stage: Stage) => Promise<T>): Promise<T> {
  await using ensemble = await startEnsemble({ allowReadOnly: true });
  await ensemble.servers[2]?.kill();
  const state = await ClusterState.connect(ensemble.connectString, { connectTimeoutMs: 60_000 });
  // The holders report their losses once the quorum has gone.
  state.errors$.subscribe(() => {});
  try {
    const symptoms = [
      sickLeader,
      takenLock,
      hungRuns,
      stuckQueue,
      stuckItems,
      failedSchedule,
      takenId,
      grownTree,
      settings,
    ];
    for (const cause of symptoms) await cause(state);
    const loseQuorum = async (): Promise<void> => {
      await ensemble.servers[1]?.kill();
      await ensemble.readOnlyServer();
    };
    return await work({ connectString: ensemble.connectString, loseQuorum });
  } finally {
    await state.close({ drainMs: 0 });
  }
}

async function sickLeader(state: ClusterState): Promise<void> {
  for (const id of ['web-1', 'web-2']) await new LeaderLatch(state, '/app/leader', { id }).start();
}

async function takenLock(state: ClusterState): Promise<void> {
  const mutex = (id: string): Mutex => new Mutex(state, '/app/locks/backup', { id });
  const hold = await mutex('cron-1').acquire();
  hold.signal.addEventListener('abort', () => void hold.release());
  mutex('cron-2')
    .acquire()
    .catch(() => {});
  await firstValueFrom(
    state.watchChildren('/app/locks/backup').pipe(filter(({ length }) => length === 2)),
  );
}

/** A `runOnce` and a schedule's run, which end only when their signals abort. */
async function hungRuns(state: ClusterState): Promise<void> {
  let running = 0;
  const hang = ({ signal }: { signal: AbortSignal }): Promise<unknown> => {
    running++;
    return whenEnded(signal);
  };
  runOnce(state, '/app/invoices', '2026-02', hang, { id: 'web-2' }).catch(() => {});
  const cleanup = new Schedule(state, '/app/cleanup', { cron: '0 3 1 1 *', id: 'web-2' }, hang);
  await cleanup.start();
  await cleanup.trigger();
  while (running < 2) await sleep(10);
}

/** One item's handler has thrown, and it waits out a long backoff. Another's never returns. */
async function stuckItems(state: ClusterState): Promise<void> {
  const options = { id: 'thumbs-1', backoff: { minMs: 3_600_000, maxMs: 3_600_000 } };
  const images = new WorkQueue(state, '/app/images', options);
  images.errors$.subscribe(() => {});
  for (const name of ['cat.png', 'huge.tiff']) await images.put(name);
  const consumer = images.consume(({ value, signal }) => {
    if (String(value) === 'cat.png') throw new Error('The disk is full');
    return whenEnded(signal);
  });
  consumer.errors$.subscribe(() => {});
  const isStuck = async (): Promise<boolean> => {
    const { waiting, delayed, held } = await images.stats();
    return waiting === 0 && delayed === 1 && held === 1;
  };
  while (!(await isStuck())) await sleep(10);
}

/** Two items are dead, two are held and never settled, and three wait behind them. */
async function stuckQueue(state: ClusterState): Promise<void> {
  const mail = new WorkQueue(state, '/app/mail', { id: 'mailer-1' });
  for (const to of ['ann', 'bob', 'cy', 'di', 'ed', 'flo', 'gus']) await mail.put(to);
  for (const error of ['550 mailbox is full', '421 try again later']) {
    await (await mail.take()).reject(new Error(error));
  }
  await mail.take();
  await mail.take();
}

async function failedSchedule(state: ClusterState): Promise<void> {
  const options = { cron: '0 3 1 1 *', id: 'web-1', maxAttempts: 3, backoff: { minMs: 1 } };
  const report = new Schedule(state, '/app/report', options, () => {
    throw new Error('The database is read-only');
  });
  report.errors$.subscribe(() => {});
  await report.start();
  await report.trigger();
  while ((await report.history()).length === 0) await sleep(10);
}

async function takenId(state: ClusterState): Promise<void> {
  const storm = await StormClusterState.open(state);
  await storm.machineId('orders', { instanceId: 'web-1', stable: true });
}

async function grownTree(state: ClusterState): Promise<void> {
  const create = (path: string): Promise<string> => state.create(`/shop/${path}`, 'x'.repeat(100));
  const numbers = Array.from({ length: 5000 }, (_, n) => n);
  await Promise.all(numbers.map((n) => create(`carts/${n}`)));
  await Promise.all(numbers.slice(0, 12).map((n) => create(`stores/${n}`)));
  await create('carts.bak');
}

async function settings(state: ClusterState): Promise<void> {
  await state.create('/app/config/db', '{"host":"db1","pool":20}');
  await state.create('/app/config/level', 'info');
}
