import type { Internals } from '../../lib/index.js';
import { baseName } from '../../lib/support/index.js';
import { TooManyLocksError } from '../tickets/errors.js';
import { type Line, sequenceOf } from '../tickets/line.js';

const MANY_DIRECTORIES = 10_000;

class DirectoryCount {
  made = 0;
}

/** Points to `KeyedMutex`, once, when a client seems to make a lock for each order or user. */
export function countDirectory(internals: Internals, line: Line, ticketPath: string): void {
  const staysForOneLock = !line.containerParents && line.key === undefined;
  // A directory's first ticket has the number 0.
  if (!staysForOneLock || sequenceOf(baseName(ticketPath)) !== 0) return;
  if (++internals.singleton(DirectoryCount).made !== MANY_DIRECTORIES) return;
  const message =
    `This client has made ${MANY_DIRECTORIES} lock directories, the last ${line.path}, and each ` +
    'stays on the server. For a lock on each of many keys, use a KeyedMutex';
  internals.report(new TooManyLocksError(message, { path: line.path }));
}
