import { randomUUID } from 'node:crypto';
import { checkFlag, checkInteger, checkNonEmpty, checkOptions } from '../../lib/support/index.js';
import { hostAndPid } from '../wait-queue/defaults.js';

export const DEFAULT_SAFE_GUARD_MS = 300_000;

/**
 * The identity of a process that asks for a machine id. A stable and an unstable instance with the
 * same name count as different instances.
 *
 * @category Machine ids
 */
export interface Instance {
  /**
   * The instance's name, such as `host:port` or a StatefulSet pod's name. No two live processes may
   * share it.
   */
  readonly instanceId: string;
  /**
   * Whether the instance keeps its machine id across shutdowns and crashes, until it is evicted.
   * Default false.
   */
  readonly stable?: boolean;
}

export function checkInstance(instance: Instance): Required<Instance> {
  const { instanceId, stable } = checkOptions(instance, ['instanceId', 'stable']);
  return Object.freeze({
    instanceId: checkNonEmpty('instanceId', instanceId),
    stable: checkFlag('stable', stable),
  });
}

/** Makes a unique instance id, for a caller that gives none. */
export function anonymousId(): string {
  return `${hostAndPid()}:${randomUUID()}`;
}

/**
 * Whether the instance has a name from `anonymousId`. No later process will have the same name, so its
 * nodes may be removed for good.
 */
export function isAnonymous({ instanceId, stable }: Instance): boolean {
  return !stable && /:\d+:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(instanceId);
}

/** Returns a map key that identifies an instance within a namespace. */
export function instanceKey(namespace: string, instance: Instance): string {
  const { instanceId, stable } = checkInstance(instance);
  return JSON.stringify([checkNonEmpty('namespace', namespace), instanceId, stable]);
}

/** Validates the option `safeGuardMs`. `Infinity` means that the id is never recycled. */
export function checkSafeGuard(safeGuardMs = DEFAULT_SAFE_GUARD_MS): number {
  return safeGuardMs === Infinity ? Infinity : checkInteger('safeGuardMs', safeGuardMs, 100);
}
