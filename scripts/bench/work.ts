/** What every client is timed on. Each takes a path that the runner has prepared, and a size. */
export type Work =
  'reads' | 'serialReads' | 'writes' | 'serialWrites' | 'watch' | 'tree' | 'handoff' | 'lock';

export const IN_FLIGHT = 256;
export const PAYLOAD = Buffer.alloc(100, 'x');
export const SESSION_TIMEOUT_MS = 30_000;

/** What the timed part took: milliseconds, and milliseconds of this process's CPU. Or bytes. */
export type Figures = number[];

export type Timed = (address: string, path: string, size: number) => Promise<Figures>;

export async function time(work: () => Promise<unknown>): Promise<Figures> {
  const [cpuBefore, startedAt] = [process.cpuUsage(), performance.now()];
  await work();
  const { user, system } = process.cpuUsage(cpuBefore);
  return [performance.now() - startedAt, (user + system) / 1000];
}

export function inSeries(count: number, step: () => Promise<unknown>): Promise<Figures> {
  return time(async () => {
    for (let n = 0; n < count; n++) await step();
  });
}

/** Makes `count` requests, `IN_FLIGHT` at a time, each lane on a node of its own. */
export function inLanes(
  path: string,
  count: number,
  request: (path: string) => Promise<unknown>,
): Promise<Figures> {
  let left = count;
  const lane = async (_: unknown, index: number): Promise<void> => {
    const node = `${path}/${index}`;
    while (left-- > 0) await request(node);
  };
  return time(() => Promise.all(Array.from({ length: IN_FLIGHT }, lane)));
}

/** Writes `count` values, each once the watcher has seen the last. */
export async function pingPong(
  count: number,
  watch: (seen: (value: string) => void) => void,
  write: (value: string) => Promise<unknown>,
): Promise<Figures> {
  let onValue: (value: string) => void = () => {};
  const sees = (wanted?: string): Promise<void> =>
    new Promise((resolve) => (onValue = (value) => (wanted ?? value) === value && resolve()));
  const ready = sees();
  watch((value) => onValue(value));
  await ready;
  return time(async () => {
    for (let n = 0; n < count; n++) await Promise.all([sees(String(n)), write(String(n))]);
  });
}
