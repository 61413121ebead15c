import { filter, firstValueFrom } from 'rxjs';
import { ClusterState, type ConnectOptions, LeaderLatch, Mutex, WorkQueue } from '../../index.js';
import {
  type Figures,
  inLanes,
  inSeries,
  PAYLOAD,
  pingPong,
  SESSION_TIMEOUT_MS,
  time,
  type Timed,
  type Work,
} from './work.js';

type OurWork = Work | 'queue' | 'treeBytes' | 'lineBytes' | 'waiters' | 'waitersBytes';

/** Closed handles are freed a turn after they are collected. */
async function heapBytes(): Promise<number> {
  for (let round = 0; round < 3; round++) {
    globalThis.gc?.();
    await new Promise(setImmediate);
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

/** Every watch of the tree is in place by then. */
const loaded = (state: ClusterState, path: string): Promise<unknown> =>
  firstValueFrom(state.watchTree(path).pipe(filter(({ type }) => type === 'synced')));

export function ours(driver: ConnectOptions['driver']): Record<OurWork, Timed> {
  const connect = (address: string): Promise<ClusterState> =>
    ClusterState.connect(address, { driver, sessionTimeoutMs: SESSION_TIMEOUT_MS });

  /** Sessions are slow to open, so a line that is repeated uses those of the last one. */
  let spares: { address: string; states: ClusterState[] } | undefined;

  async function closeSpares(): Promise<void> {
    await Promise.all(spares?.states.map((state) => state.close()) ?? []);
    spares = undefined;
  }

  const withState =
    (work: (state: ClusterState, path: string, size: number) => Promise<Figures>): Timed =>
    async (address, path, size) => {
      await closeSpares();
      await using state = await connect(address);
      return await work(state, path, size);
    };

  /** Each contender has a session of its own. */
  const withLine =
    (work: (line: LeaderLatch[]) => Promise<Figures>): Timed =>
    async (address, path, size) => {
      if (spares?.address !== address || spares.states.length !== size) await closeSpares();
      const { states } = (spares ??= { address, states: [] });
      while (states.length < size) states.push(await connect(address));
      const line = states.map((state) => new LeaderLatch(state, path));
      for (const latch of line) await latch.start();
      await line[0]?.awaitLeadership();
      await Promise.all(states.map((state) => state.exists('/')));
      return work(line).finally(() => Promise.all(line.map((latch) => latch.close())));
    };

  const crowd = (mutex: Mutex, size: number): Promise<unknown> =>
    Promise.all(Array.from({ length: size }, () => mutex.run(() => {})));

  return {
    reads: withState((state, path, size) => inLanes(path, size, (node) => state.getData(node))),
    serialReads: withState((state, path, size) => inSeries(size, () => state.getData(path))),
    writes: withState((state, path, size) =>
      inLanes(path, size, (node) => state.setData(node, PAYLOAD)),
    ),
    serialWrites: withState((state, path, size) =>
      inSeries(size, () => state.setData(path, PAYLOAD)),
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
    handoff: withLine((line) =>
      time(() =>
        Promise.all(line.map((latch) => latch.awaitLeadership().then(() => latch.close()))),
      ),
    ),
    lock: withState((state, path, size) => {
      const mutex = new Mutex(state, path);
      return inSeries(size, async () => (await mutex.acquire()).release());
    }),
    queue: withState(async (state, path, size) => {
      if (driver === 'native') return [NaN, NaN];
      await using queue = new WorkQueue(state, `${path}/ours`);
      await Promise.all(Array.from({ length: size }, () => queue.put(PAYLOAD)));
      return await time(async () => {
        let left = size;
        await new Promise<void>((resolve) => queue.consume(() => --left === 0 && resolve()));
        // It waits for the last ack.
        await queue.close();
      });
    }),
    waiters: withState((state, path, size) => time(() => crowd(new Mutex(state, path), size))),
    waitersBytes: withState(async (state, path, size) => {
      const mutex = new Mutex(state, path);
      const [hold, before] = [await mutex.acquire(), await heapBytes()];
      const served = crowd(mutex, size);
      do await state.sync();
      while (state.inspect().requestsInFlight + state.inspect().requestsQueued > 0);
      const bytes = (await heapBytes()) - before;
      await Promise.all([hold.release(), served]);
      return [bytes];
    }),
    treeBytes: withState(async (state, path) => {
      const before = await heapBytes();
      state.watchTree(path).subscribe();
      await loaded(state, path);
      return [(await heapBytes()) - before];
    }),
    async lineBytes(...request) {
      const before = await heapBytes();
      return withLine(async () => [(await heapBytes()) - before])(...request);
    },
  };
}
