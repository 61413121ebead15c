import { filter, firstValueFrom } from 'rxjs';
import { ClusterState, LeaderLatch, Mutex } from '../../index.js';
import {
  inLanes,
  PAYLOAD,
  pingPong,
  SESSION_TIMEOUT_MS,
  time,
  type Timed,
  type Work,
} from './work.js';

const connect = (address: string): Promise<ClusterState> =>
  ClusterState.connect(address, { sessionTimeoutMs: SESSION_TIMEOUT_MS });

function withState(
  work: (state: ClusterState, path: string, size: number) => Promise<number>,
): Timed {
  return async (address, path, size) => {
    await using state = await connect(address);
    return await work(state, path, size);
  };
}

/** Closed handles are freed a turn after they are collected. */
async function heapBytes(): Promise<number> {
  for (let round = 0; round < 3; round++) {
    globalThis.gc?.();
    await new Promise(setImmediate);
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

/** Each contender has a session of its own. */
async function withLine(
  address: string,
  path: string,
  size: number,
  work: (line: LeaderLatch[]) => Promise<number>,
): Promise<number> {
  const states: ClusterState[] = [];
  const line: LeaderLatch[] = [];
  while (line.length < size) {
    const state = await connect(address);
    const latch = new LeaderLatch(state, path);
    await latch.start();
    states.push(state);
    line.push(latch);
  }
  await line[0]?.awaitLeadership();
  await Promise.all(states.map((state) => state.exists('/')));
  return work(line).finally(() => Promise.all(states.map((state) => state.close())));
}

const loaded = (state: ClusterState, path: string): Promise<unknown> =>
  firstValueFrom(state.watchTree(path).pipe(filter(({ type }) => type === 'synced')));

export const ours: Record<Work | 'treeArmed' | 'treeBytes' | 'lineBytes', Timed> = {
  reads: withState((state, path, size) => inLanes(path, size, (node) => state.getData(node))),
  writes: withState((state, path, size) =>
    inLanes(path, size, (node) => state.setData(node, PAYLOAD)),
  ),
  async watch(address, path, size) {
    await using writer = await connect(address);
    await using watcher = await connect(address);
    return await pingPong(
      size,
      (seen) => watcher.watchData(path).subscribe((data) => seen(String(data))),
      (value) => writer.setData(path, value),
    );
  },
  tree: withState((state, path) => time(() => loaded(state, path))),
  handoff: (address, path, size) =>
    withLine(address, path, size, (line) =>
      time(() =>
        Promise.all(line.map((latch) => latch.awaitLeadership().then(() => latch.close()))),
      ),
    ),
  lock: withState((state, path, size) =>
    time(async () => {
      const mutex = new Mutex(state, path);
      for (let n = 0; n < size; n++) await (await mutex.acquire()).release();
    }),
  ),
  /** Until the child watches of the leaves, which follow `synced`, are in place too. */
  treeArmed: withState((state, path) =>
    time(async () => {
      state.watchTree(path).subscribe();
      await loaded(state, path);
      while (state.inspect().requestsInFlight > 0) await state.exists('/');
    }),
  ),
  treeBytes: withState(async (state, path) => {
    const before = await heapBytes();
    state.watchTree(path).subscribe();
    await loaded(state, path);
    while (state.inspect().requestsInFlight > 0) await state.exists('/');
    return (await heapBytes()) - before;
  }),
  async lineBytes(address, path, size) {
    const before = await heapBytes();
    return withLine(address, path, size, async () => (await heapBytes()) - before);
  },
};
