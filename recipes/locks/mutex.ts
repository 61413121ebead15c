import { randomUUID } from 'node:crypto';
import { checkChoice, checkOptions } from '../../lib/checks.js';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { normalizePath } from '../../lib/paths.js';
import { exclusiveLine } from '../tickets/line.js';
import { lockData, type LockOptions, QueuedLock } from './lock.js';

export interface MutexOptions extends LockOptions {
  /**
   * Whose node names to write. Default `'curator'`. The mutex waits for both kinds, but Curator and
   * kazoo each wait only for their own.
   */
  naming?: 'curator' | 'kazoo';
}

const kazooName = (): string => `${randomUUID().replaceAll('-', '')}__lock__`;

/**
 * Curator's `InterProcessMutex`, or kazoo's `Lock`.
 *
 * @example
 * ```ts
 * await using hold = await new Mutex(state, '/locks/report').acquire();
 * ```
 */
export class Mutex extends QueuedLock {
  constructor(state: ClusterState, path: string, options: MutexOptions = {}) {
    const { naming = 'curator' } = checkOptions(options, ['id', 'naming']);
    const line = exclusiveLine(normalizePath(path), 'lock-', lockData(options));
    const isKazoo = checkChoice('naming', naming, ['curator', 'kazoo']) === 'kazoo';
    super(clientOf(state), isKazoo ? { ...line, newName: kazooName } : line);
  }
}
