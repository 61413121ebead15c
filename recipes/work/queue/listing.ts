import type { QueueContext } from './layout.js';

/** Lists a directory through outages, and leaves a watch that also hears of its creation. */
export async function listAndWatch(
  { internals, owner }: QueueContext,
  path: string,
): Promise<string[]> {
  // This read waits for the next session.
  if (internals.session.isOver) await internals.getNodeEventually(path, owner.lifetime);
  const { session } = internals;
  for (;;) {
    const listing = await session.list(path, true);
    if (listing ?? !(await session.exists(path, true))) return listing?.names ?? [];
  }
}
