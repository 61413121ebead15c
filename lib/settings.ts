import { type Acl, type Auth, checkAcl, checkAuth } from './acl.js';
import { checkInteger, checkOptions, refuse } from './checks.js';
import { type Ensemble, parseConnectString } from './connect-string.js';
import type { WaitOptions } from './waiting.js';

/** How a request that lost its connection is repeated. Waiting for a connection uses no retry. */
export interface RetryOptions {
  /** Default 10. May be `Infinity`. */
  retries?: number;
  /** The first pause. Default 10. */
  minTimeoutMs?: number;
  /** The longest pause. Default 1,000. */
  maxTimeoutMs?: number;
  /** How much each pause grows. Default 2. */
  factor?: number;
}

export interface ConnectOptions extends WaitOptions {
  /** What to ask the server for; it may grant more or less. Default 10,000. */
  sessionTimeoutMs?: number;
  /** How long `connect` may take. Default 15,000. */
  connectTimeoutMs?: number;
  /** How long one call may take, outages included. Default 30,000. */
  operationTimeoutMs?: number;
  /** The servers' `jute.maxbuffer`. Default 1,048,575, as theirs is. */
  maxRequestBytes?: number;
  retry?: RetryOptions;
  auth?: readonly Auth[];
  /** The ACL of new nodes, parents included. By default they are open to everyone. */
  acl?: Acl;
}

export interface Settings extends Ensemble {
  readonly sessionTimeoutMs: number;
  readonly connectTimeoutMs: number;
  readonly operationTimeoutMs: number;
  readonly maxRequestBytes: number;
  readonly retry: Required<RetryOptions>;
  readonly auth: readonly Auth[];
  readonly acl: Acl | undefined;
}

export const CONNECT_OPTIONS = [
  'sessionTimeoutMs',
  'connectTimeoutMs',
  'operationTimeoutMs',
  'maxRequestBytes',
  'retry',
  'auth',
  'acl',
  'signal',
] as const;

export function resolveSettings(connectString: string, options: ConnectOptions): Settings {
  const {
    sessionTimeoutMs = 10_000,
    connectTimeoutMs = 15_000,
    operationTimeoutMs = 30_000,
    maxRequestBytes = 0xfffff,
    retry = {},
    auth = [],
    acl,
  } = checkOptions(options, CONNECT_OPTIONS);
  return {
    ...parseConnectString(connectString),
    sessionTimeoutMs: checkInteger('sessionTimeoutMs', sessionTimeoutMs, 100, 2 ** 29),
    connectTimeoutMs: checkInteger('connectTimeoutMs', connectTimeoutMs, 1),
    operationTimeoutMs: checkInteger('operationTimeoutMs', operationTimeoutMs, 1),
    maxRequestBytes: checkInteger('maxRequestBytes', maxRequestBytes, 1024),
    retry: resolveRetry(retry),
    auth: checkAuth(auth),
    acl: checkAcl(acl, auth),
  };
}

function resolveRetry(options: RetryOptions): Required<RetryOptions> {
  checkOptions(options, ['retries', 'minTimeoutMs', 'maxTimeoutMs', 'factor']);
  const { retries = 10, minTimeoutMs = 10, maxTimeoutMs = 1000, factor = 2 } = options;
  if (!Number.isFinite(factor) || factor < 1) refuse('retry.factor', 'at least 1', factor);
  return {
    retries: retries === Infinity ? retries : checkInteger('retry.retries', retries, 0),
    minTimeoutMs: checkInteger('retry.minTimeoutMs', minTimeoutMs, 1),
    maxTimeoutMs: checkInteger('retry.maxTimeoutMs', maxTimeoutMs, 1),
    factor,
  };
}
