import type { WaitOptions } from '../../../index.js';
import { GivenUp } from '../errors.js';
import type { Workload } from '../workload.js';

/** Now and then, a second caller starts it at the same time, and gives up at once. */
export async function startRecipe(
  workload: Workload,
  name: string,
  recipe: { start(options?: WaitOptions): Promise<void> },
): Promise<void> {
  if (!workload.oneIn(4)) return workload.abortably((wait) => recipe.start(wait));
  const [other, reason] = [new AbortController(), new GivenUp()];
  const starts = [recipe.start({ signal: other.signal }), recipe.start()];
  other.abort(reason);
  const [, own] = await Promise.allSettled(starts);
  if (own?.status !== 'rejected') return;
  if (own.reason === reason) workload.recorder.write({ type: 'foreign abort', recipe: name });
  throw own.reason;
}
