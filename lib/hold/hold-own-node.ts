import { performance } from 'node:perf_hooks';
import type { Client } from '../client.js';
import { InvalidOptionError, NoNodeError } from '../errors.js';
import type { Internals } from '../internals.js';
import type { HoldOptions } from '../options.js';
import { baseName, normalizePath, parentPath } from '../protocol/paths.js';
import { checkInteger, checkOptions } from '../support/checks.js';
import { DRAIN_MS } from '../support/scope.js';
import { HeldNode } from './held-node.js';
import { Hold } from './hold.js';
import { announce } from './telemetry.js';

const PROTECTED_NAME = /^_c_[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}-/;

/** The paths that `hold` has been given. Two holds of one node would not hear of each other's release. */
class HeldPaths extends Set<string> {}

/** `ClusterState.hold`. If it rejects, it has left the node alone. */
export async function holdOwnNode(
  client: Client,
  internals: Internals,
  path: string,
  options: HoldOptions,
): Promise<Hold> {
  const { drainMs = DRAIN_MS, signal } = checkOptions(options, ['drainMs', 'signal']);
  checkInteger('drainMs', drainMs, 0);
  path = normalizePath(path);
  const askedAt = performance.now();
  const refusal = (problem: string): Error =>
    new InvalidOptionError(`Cannot hold ${path}: ${problem}`, { path });
  const gone = (cause?: unknown): Error =>
    new NoNodeError(`Cannot hold ${path}: there is no such node`, { path, cause });

  const stat = await client.call('hold', path, { signal }, (call) =>
    call.read((connection) => connection.exists(path)),
  );
  const { session } = internals;
  const held = internals.singleton(HeldPaths);
  if (!stat) throw gone();
  if (stat.ephemeralOwner === 0n) throw refusal('it is not ephemeral');
  if (stat.ephemeralOwner !== session.id) throw refusal('another session owns it');
  if (!PROTECTED_NAME.test(baseName(path))) {
    throw refusal('create it with `protected: true`, so that no later node can have its name');
  }
  if (held.has(path)) throw refusal('it is held already');

  const node = new HeldNode(session, path, stat.czxid).watch(true);
  held.add(path);
  node.presence.onEnd(() => held.delete(path));
  const term = await node.nextTerm(signal).catch((error: unknown) => {
    const isGone = node.presence.isOver && node.wasLost;
    node.presence.end(error);
    throw isGone ? gone(error) : error;
  });
  const hold = new Hold(internals, term, drainMs);
  announce(term, 'lock', hold, parentPath(path), askedAt, { kind: 'custom' });
  return hold;
}
