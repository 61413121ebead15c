import { type WorkItem, WorkQueue } from '../../../index.js';
import { ignoreExpected, outcomeOf } from '../errors.js';
import { now } from '../history.js';
import { Job } from '../job.js';
import { QUEUE } from '../paths.js';
import type { Scope } from '../scope.js';
import type { Workload } from '../workload.js';
import type { WorkloadKind } from './kind.js';

const POISON = 'poison-';

/** Puts items, and handles those of all workers. Settling stops only the puts, so the queue empties. */
export const queue: WorkloadKind = {
  start: shareQueue,
  needsTransactions: true,
  roles: ['item'],
  lines: () => [`${QUEUE}/locks`],
  demands: ['an acknowledged item'],
};

function shareQueue(workload: Workload): void {
  const { state, storm, recorder, random, plan, host, usesLayer } = workload;
  const { maxAttempts, concurrency, drainMs } = plan;
  const takesByHand = workload.worker === 2;
  let current: { queue: WorkQueue; scope: Scope } | undefined;

  function open(scope: Scope): void {
    const queue = scope.own(
      usesLayer
        ? storm.workQueue('queue', { maxAttempts })
        : new WorkQueue(state, QUEUE, { maxAttempts }),
    );
    current = { queue, scope };
    if (takesByHand) return void takeByHand(queue, scope);
    workload.keepOpen('consumer', scope, (consumer) =>
      consumer.own(
        queue.consume((item) => handle('consume', item, consumer), { concurrency, drainMs }),
      ),
    );
  }

  async function takeByHand(queue: WorkQueue, scope: Scope): Promise<void> {
    while (!scope.isClosing) {
      const item = await workload
        .abortably((wait) => queue.take(wait))
        .catch(ignoreExpected(scope));
      if (item) await handle('by hand', item, scope);
    }
  }

  async function handle(call: 'consume' | 'by hand', item: WorkItem, scope: Scope): Promise<void> {
    const [tag, attempt] = [item.data.toString(), item.attempt];
    recorder.write({ type: 'delivery', tag, attempt });
    const spec = {
      resource: `item ${tag}`,
      holder: item,
      scope,
      durationMs: workload.someMs(10, 300),
    };
    const working = new Job(workload, { call, ...spec }).run();
    if (tag.startsWith(POISON) && !workload.isSettling) {
      recorder.write({ type: 'poison', tag });
      host.crash();
    }
    const isDone = await working;
    if (workload.oneIn(4)) return nack(item, scope);
    if (workload.oneIn(30)) {
      recorder.write({ type: 'reject', tag });
      return item.reject();
    }
    const isAutomatic = call === 'consume' && random.oneIn(2);
    // A handler that returns early must not have its item acknowledged for it.
    if (isAutomatic && !isDone) return;
    recorder.write({ type: 'ack', tag, attempt, outcome: 'unknown' });
    if (isAutomatic) return;
    recorder.write({ type: 'ack', tag, attempt, outcome: await outcomeOf(item.ack(), scope) });
  }

  async function nack(item: WorkItem, scope: Scope): Promise<void> {
    const [tag, token, askedAt] = [item.data.toString(), String(item.token), now()];
    const delayMs = random.pick([0, 0, workload.someMs(100, 3000)]);
    const isHeld = !item.signal.aborted;
    const outcome = await outcomeOf(item.nack({ delayMs }), scope);
    if (isHeld && outcome === 'applied')
      recorder.write({ type: 'nack', tag, token, askedAt, delayMs });
  }

  async function put(): Promise<void> {
    if (!current) return;
    const { queue, scope } = current;
    const tag = (workload.oneIn(plan.poisonOneIn) ? POISON : '') + workload.nextTag();
    const [askedAt, delayMs] = [now(), random.pick([0, 0, 0, workload.someMs(100, 3000)])];
    const putting = workload.abortably((wait) => queue.put(tag, { ...wait, delayMs }));
    recorder.write({
      type: 'put',
      tag,
      askedAt,
      delayMs,
      outcome: await outcomeOf(putting, scope),
    });
  }

  workload.keepOpen('queue', workload.parent, open);
  if (!takesByHand) workload.reporters.push(({ places }) => places.push(`${QUEUE}/consumers`));
  // Bursts keep several lanes of a consumer busy at once.
  workload.repeat(1200, () => Promise.all(Array.from({ length: random.pick([1, 1, 3]) }, put)));
}
