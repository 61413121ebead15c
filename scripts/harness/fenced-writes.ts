import type { Fence, WaitOptions } from '../../index.js';
import { ignoreExpected } from './errors.js';
import type { Grant } from './history.js';
import type { Workload } from './workload.js';

/**
 * Runs `hold`, and meanwhile writes to the log as a careless holder would: without a look at the
 * signal, and once more when the hold is over. An unfenced node marks the grant.
 */
export async function whileWriting<T>(
  workload: Workload,
  grant: Grant,
  fence: Fence,
  hold: () => Promise<T>,
): Promise<T> {
  const { state, random, host, plan } = workload;
  const pathOf = (tag: string): string => `/log/${host.name}/${tag}`;
  const write = (tag: string, { signal }: WaitOptions): Promise<unknown> => {
    const [path, data] = [pathOf(tag), JSON.stringify({ ...grant, fenced: true })];
    const options = { fence, signal };
    return random.pick<() => Promise<unknown>>([
      () => state.create(path, data, options),
      () => state.setData(path, data, options),
      () => state.update(path, () => data, options),
      () => state.transaction([{ type: 'create', path, data }], options),
    ])();
  };
  let isOver = false;
  const marker = JSON.stringify({ ...grant, fenced: false });
  workload.inBackground(() =>
    state.create(pathOf(workload.nextTag()), marker).catch(ignoreExpected(workload.client)),
  );
  if (workload.hasTransactions) {
    workload.inBackground(async () => {
      // A long hold writes less often, which keeps the log small.
      for (let writes = 0; !isOver; writes++) {
        await workload.write('fenced write', write, grant);
        await workload.rest(workload.someMs(1, writes < 3 ? 600 : 2000 * plan.idleness));
      }
      await workload.write('fenced write', write, grant);
    });
  }
  return hold().finally(() => (isOver = true));
}
