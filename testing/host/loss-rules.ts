import type { Operation, Request } from './requests.js';

/**
 * Picks the one request that a {@link FaultProxy} is to lose or hold, or whose reply it is to lose.
 *
 * @category Faults
 */
export interface LossRule {
  /**
   * The kind of request. It also matches a transaction or a `multiRead` that holds such an
   * operation. By default, any `create`, `delete`, `setData`, `setAcl` or `transaction`.
   */
  operation?: Operation;
  /**
   * Text that the request's path on the server must contain. In a transaction or a `multiRead`, any
   * of its paths will do. By default, every path matches.
   */
  path?: string;
  /** How many matching requests to let through first. Default 0. */
  skip?: number;
  /** Whether to refuse new connections from the loss on, until `heal`. Default false. */
  thenRefuse?: boolean;
}

export type ArmedRule = LossRule & { effect: 'loseRequest' | 'loseReply' | 'holdRequest' };

const WRITES: Operation[] = ['create', 'delete', 'setData', 'setAcl', 'transaction'];

export function matches({ operation, path }: LossRule, request: Request): boolean {
  const steps = path ? request.steps.filter((step) => step.path.includes(path)) : request.steps;
  if (path && steps.length === 0) return false;
  if (!operation) return WRITES.includes(request.operation);
  if (operation === request.operation) return true;
  return request.operation !== 'heartbeat' && steps.some((step) => step.operation === operation);
}
