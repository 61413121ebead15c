import { clearImmediate, setImmediate } from 'node:timers';
import { type Internals, NoAuthError, type Session } from '../../lib/index.js';
import { baseName, childPath, parentPath } from '../../lib/support/index.js';

/**
 * The node that asks a latch's ticket to resign. The ticket itself must not be written to: that
 * uses up the watch of a Curator latch behind it, which would then never take over.
 *
 * The name ends in no number, so our lines ignore it. It lacks `latch-`, so Curator sorts it last.
 */
export function requestPathOf(ticketPath: string): string {
  const name = baseName(ticketPath).replaceAll('latch-', '');
  return childPath(parentPath(ticketPath), `resign-${name}.request`);
}

/** Calls `onRequest` once the ticket is asked to resign. Returns a function that stops watching. */
export function watchForRequest(
  internals: Internals,
  session: Session,
  ticketPath: string,
  onRequest: () => void,
): () => void {
  let stopListening: (() => void) | undefined;
  // A term that ends in the turn of its start then costs no read.
  const start = setImmediate(() => {
    const path = requestPathOf(ticketPath);
    const look = async (): Promise<void> => {
      const isThere = await session.exists(path, true).catch((error: unknown) => {
        if (error instanceof NoAuthError) return true;
        throw error;
      });
      if (isThere) onRequest();
    };
    const lookInBackground = (): void => void internals.link.inBackground(look());
    stopListening = session.listen(path, 'data', lookInBackground);
    lookInBackground();
  });
  return () => {
    clearImmediate(start);
    stopListening?.();
  };
}
