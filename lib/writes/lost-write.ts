import type { Connection } from '../driver/connection.js';
import { NoAuthError, OutcomeUnknownError } from '../errors.js';
import { isChildCounterFull } from '../protocol/child-counter.js';
import type { Stat } from '../protocol/node.js';
import type { Create, Operation, Results, Step } from '../protocol/operations.js';
import { baseName, childPath, parentPath } from '../protocol/paths.js';
import type { Call, LostWrite } from '../session/call.js';
import { hasNeverLostChild } from './child-losses.js';
import { HIDDEN, isOurs, lookUp, type Sighting } from './lookup.js';

/** One write proves the whole transaction, so looking at more would only flood the connection. */
const MAX_EXAMINED = 64;

export interface IdentifiableCreate extends Create {
  /** Nobody else uses the name, so finding it proves that the create was applied. */
  readonly isUnique?: boolean;
}

type Write = Step | IdentifiableCreate | Extract<Operation, { type: 'setAcl' }>;

/** What is now at the path of one write. */
interface Finding {
  readonly write: Write;
  /** Absent if there is no node, or if an ACL hides it. */
  readonly stat?: Stat;
  /** The node that this create has made, known by its name or its owner. */
  readonly created?: string;
  readonly isAbsent?: boolean;
  /** The create is sequential, and there is no way to look for its node. */
  readonly isUntraceable?: boolean;
}

/**
 * Finds out what became of a write, or of a transaction's writes, whose reply was lost. Resolves
 * with the results if it was applied, and with `undefined` if it may be sent again. Otherwise it
 * throws an `OutcomeUnknownError` that has no `cause`.
 *
 * Equal data is no proof, as another client may have written the same. Nor is absence alone: another
 * client may have used the node and deleted it.
 */
export async function settleLostWrite(
  call: Call,
  connection: Connection,
  request: readonly Write[],
  lost: LostWrite,
): Promise<Results['multi'] | undefined> {
  const writes = request.filter(({ type }) => type !== 'check');
  const findings = await Promise.all(
    writes.slice(0, MAX_EXAMINED).map((write) => examine(connection, write, lost)),
  );
  const isUnapplied = findings.some((finding) => isUntouched(finding, lost));
  const proof = isUnapplied ? undefined : findings.find(({ created }) => created);
  const results = proof && resultsOf(request, findings, proof);
  const isSettled = proof
    ? results !== undefined
    : isUnapplied ||
      (writes.length === findings.length && findings.every(isEphemeralWithoutNode)) ||
      (await isAnyNeverCreated(call, connection, findings, lost));
  if (!isSettled) {
    const { path } = call;
    const what = request.length > 1 ? `a transaction on ${path}` : `a write of ${path}`;
    const message = `The reply to ${what} was lost, and nothing shows whether it was applied`;
    throw new OutcomeUnknownError(message, { path });
  }
  call.host.ephemerals.settle(request, results);
  if (!results) call.forgetLostWrites();
  return results;
}

/** The node that a lost create has made, if it is still there and can be told from another's. */
export async function findCreated(
  connection: Connection,
  create: IdentifiableCreate,
  lost: LostWrite,
): Promise<string | undefined> {
  return (await examine(connection, create, lost)).created;
}

async function examine(connection: Connection, write: Write, lost: LostWrite): Promise<Finding> {
  if (write.type !== 'create') return { write, stat: statOf(await lookUp(connection, write.path)) };
  const { mode, sequential, isUnique }: IdentifiableCreate = write;
  if (mode === 'ephemeral' && lost.sessionId !== connection.sessionId) {
    return { write, isAbsent: true };
  }
  const paths = sequential ? isUnique && (await withPrefix(connection, write)) : [write.path];
  if (!paths) return { write, isUntraceable: true };
  for (const path of paths) {
    const seen = await lookUp(connection, path);
    if (!seen) continue;
    const isOwn = mode === 'ephemeral' ? await isOurs(connection, path, seen) : isUnique;
    if (isOwn) return { write, stat: statOf(seen), created: path };
    if (!isUnique) return { write, stat: statOf(seen) };
  }
  return { write, isAbsent: true };
}

/** `undefined` if an ACL forbids listing the parent. Ephemeral nodes can be found without that. */
async function withPrefix(
  connection: Connection,
  { path, mode }: Create,
): Promise<string[] | undefined> {
  if (mode === 'ephemeral' && connection.isModern) {
    return connection.request({ type: 'getEphemerals', path });
  }
  const [parent, prefix] = [parentPath(path), baseName(path)];
  try {
    const names = (await connection.list(parent))?.names ?? [];
    return names.filter((name) => name.startsWith(prefix)).map((name) => childPath(parent, name));
  } catch (error) {
    if (error instanceof NoAuthError) return undefined;
    throw error;
  }
}

/** Whether what the write would have changed is as it was before the request was sent. */
function isUntouched({ write, stat }: Finding, { lastZxid }: LostWrite): boolean {
  if (!stat || ('isUnique' in write && write.isUnique)) return false;
  if (write.type === 'setData') return stat.mzxid <= lastZxid;
  return stat.czxid <= lastZxid && (write.type !== 'setAcl' || stat.aversion === write.version);
}

/** An ephemeral node stands for its owner's presence, so making it again repeats nothing. */
function isEphemeralWithoutNode({ write, isUntraceable }: Finding): boolean {
  return write.type === 'create' && write.mode === 'ephemeral' && !isUntraceable;
}

/** Whether the parent of one of the creates shows that its node has never been there. */
async function isAnyNeverCreated(
  call: Call,
  connection: Connection,
  findings: readonly Finding[],
  { lastZxid }: LostWrite,
): Promise<boolean> {
  const hasLostNoChild = async (path: string): Promise<boolean> => {
    const seen = await lookUp(connection, path);
    if (seen === HIDDEN) return false;
    if (seen && call.host.childLosses.noneAfter(path, seen, lastZxid)) return true;
    // A node that is missing or new may have had a predecessor, which its own parent then has lost.
    return path !== '/' && (!seen || hasNeverLostChild(seen)) && hasLostNoChild(parentPath(path));
  };
  const isNeverCreated = async ({ write, isAbsent, isUntraceable }: Finding): Promise<boolean> => {
    const parent = parentPath(write.path);
    const seen = isUntraceable ? await lookUp(connection, parent) : undefined;
    if (seen) return seen !== HIDDEN && !isChildCounterFull(seen) && seen.pzxid <= lastZxid;
    return (isAbsent ?? isUntraceable ?? false) && hasLostNoChild(parent);
  };
  return (await Promise.all(findings.map(isNeverCreated))).includes(true);
}

/** `undefined` if a result can no longer be told: a sequential name, or a `Stat` since replaced. */
function resultsOf(
  request: readonly Write[],
  findings: readonly Finding[],
  proof: Finding,
): Results['multi'] | undefined {
  const results: Results['multi'] = [];
  for (const write of request) {
    const { stat, created } = findings.find((finding) => finding.write === write) ?? {};
    if (write.type === 'create') {
      if (write.sequential && !created) return undefined;
      results.push({ path: created ?? write.path });
    } else if (write.type === 'setData') {
      if (!stat || stat.mzxid !== proof.stat?.czxid) return undefined;
      results.push(stat);
    } else results.push(undefined);
  }
  return results;
}

function statOf(seen: Sighting): Stat | undefined {
  return seen === HIDDEN ? undefined : seen;
}
