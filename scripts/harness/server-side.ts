import { basename, dirname, join } from 'node:path/posix';
import { type ClusterState, readSchedule, type StormClusterState, WorkQueue } from '../../index.js';
import { type Ending, type FinalReport, type Logged, STAGES, type Stored } from './history.js';
import { PROGRAMS } from './oracle/encoding.js';
import { HUNG_QUEUE, JOBS, OUTBOX, QUEUE, queuePath, ROOT, SCHEDULE, SHARDS } from './paths.js';
import { commonPeriodOf, type Plan } from './plan.js';
import { emptyView } from './views.js';
import { effectsOf } from './workloads/pipeline.js';
import { accountsOf, receiptsOf } from './workloads/transfers.js';

/** These grow throughout the run and hold nothing ephemeral. `readEnding` leaves them out. */
const PILES = [
  '/log',
  '/updates',
  `${QUEUE}/dead`,
  `${QUEUE}/reasons`,
  `${ROOT}/effects`,
  `${JOBS}/done`,
  OUTBOX,
  PROGRAMS,
];
/** Around its text, an item's node has Curator's frame. */
const ITEM_FRAME = { before: 9, after: 1 };
const READS_AT_ONCE = 500;

/** How things stand on the server, beside the workers' reports. */
export async function readEnding(
  state: ClusterState,
  storm: StormClusterState,
  workers: FinalReport[],
): Promise<Ending> {
  const server = emptyView();
  const ending: Ending = { workers, server, ephemerals: [], queued: [] };
  async function visit(path: string): Promise<void> {
    if (PILES.includes(path) || path.endsWith('/receipts')) return;
    const [node, names] = await Promise.all([state.getNode(path), state.getChildren(path)]);
    if (!node) return;
    let data = node.data.toString();
    const [place, name] = path === '/' ? [] : [dirname(path), basename(path)];
    if (name && place === '/services/api') {
      server.services[name] = data = (JSON.parse(data) as { payload: string }).payload;
    }
    if (name && place === '/group') server.group[name] = data;
    if (name && place === '/counters') server.counters[name] = JSON.parse(data);
    const [, queue] = /\/@queues\/(\w+)\/(?:items|delayed)$/.exec(place ?? '') ?? [];
    if (queue) {
      const tag = node.data.subarray(ITEM_FRAME.before, -ITEM_FRAME.after).toString();
      ending.queued.push(STAGES.includes(queue) ? `${queue} ${tag}` : tag);
    }
    if (place?.startsWith(`${SHARDS}/locks/`)) server.owners[basename(place)] = data;
    if (path === '/setting') server.setting = data;
    if (path === '/members') server.members = names;
    if (path.startsWith('/tree')) server.tree[path] = data;
    const owner = `0x${node.stat.ephemeralOwner.toString(16)}`;
    if (owner !== '0x0') ending.ephemerals.push({ path, owner, data });
    await Promise.all(names.map((each) => visit(join(path, each))));
  }
  await state.sync();
  await visit('/');
  server.accounts = Object.fromEntries(await accountsOf(storm).getAll());
  return ending;
}

export async function readServerTime(state: ClusterState): Promise<number> {
  return (await state.setData('/now', '')).mtime;
}

export async function isScheduleBehind(plan: Plan, state: ClusterState): Promise<boolean> {
  const now = await readServerTime(state);
  const status = await readSchedule(state, SCHEDULE);
  if (!status || status.triggers > 0) return true;
  if ([status.current, ...status.retrying].some((run) => run?.trigger)) return true;
  return (status.current?.dueAt ?? status.nextDueAt) < now - commonPeriodOf(plan);
}

export async function readStored(state: ClusterState, storm: StormClusterState): Promise<Stored> {
  const below = async (path: string): Promise<string[]> =>
    (await state.getChildren(path)).map((name) => join(path, name));
  const readLogged = async (path: string): Promise<Logged> => {
    const node = await state.getNode(path);
    const written = JSON.parse(String(node?.data)) as Logged;
    return { ...written, tag: basename(path), zxid: String(node?.stat.mzxid) };
  };
  const log = await readAll((await readAll(await below('/log'), below)).flat(), readLogged);
  const updates = await readAll(await below('/updates'), (path) => state.getData(path));
  const receipts = [...(await receiptsOf(storm).getAll())];
  const inRounds = (await readAll(await below('/barriers'), below)).flat();
  const completed = await readAll(await below(`${JOBS}/done`), async (path) => {
    const { token } = JSON.parse(String(await state.getData(path))) as { token: string };
    return [basename(path), token] as const;
  });
  const deadLetters = await readAll([QUEUE, HUNG_QUEUE], (path) =>
    new WorkQueue(state, path).deadLetters(),
  );
  const stranded = await readAll(STAGES, async (stage) => {
    const letters = await new WorkQueue(state, queuePath(stage)).deadLetters();
    return letters.map(({ data }) => `${stage} ${data.toString()}`);
  });
  const { history = [], current, retrying = [] } = (await readSchedule(state, SCHEDULE)) ?? {};
  return {
    tags: {
      update: updates.flatMap((data) => String(data).split(' ').filter(Boolean)),
      transfer: receipts.flatMap(([tag, times]) => Array<string>(times).fill(tag)),
      'fenced write': log.filter(({ fenced }) => fenced).map(({ tag }) => tag),
    },
    log,
    rounds: inRounds.map((path) => Number(basename(dirname(path)))),
    deadLetters: deadLetters.flat().map(({ data, reason, attempts = 0 }) => ({
      tag: data.toString(),
      reason,
      attempts,
    })),
    effects: Object.fromEntries(await effectsOf(storm).getAll()),
    stranded: stranded.flat(),
    schedule: history,
    unfinishedRuns: [current, ...retrying].flatMap((run) => run?.dueAt ?? []),
    completed: Object.fromEntries(completed),
  };
}

/** Some at a time, so that none of them times out in the client's queue. */
async function readAll<T>(paths: string[], read: (path: string) => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  for (let start = 0; start < paths.length; start += READS_AT_ONCE) {
    results.push(...(await Promise.all(paths.slice(start, start + READS_AT_ONCE).map(read))));
  }
  return results;
}
