import type { Client } from '../client.js';
import { NoVerdict } from '../driver/refusals.js';
import { NodeExistsError, NoNodeError, OutcomeUnknownError } from '../errors.js';
import type { Acl } from '../protocol/acl.js';
import { ANY_VERSION, type Stat } from '../protocol/node.js';
import type { Call } from '../session/call.js';
import { ignoring } from '../support/catching.js';
import { createNode, statAtBirth } from './create.js';
import { HIDDEN, lookUp } from './lookup.js';
import { setAclIfVersion, setIfVersion } from './versioned.js';

const ignoreLoss = ignoring(NoNodeError, NoVerdict);

/** One try at an unconditional overwrite. `undefined` if it needs to be repeated, or to create. */
export function tryOverwrite(
  { settings }: Client,
  call: Call,
  data: Buffer,
): Promise<Stat | undefined> {
  const operation = { type: 'setData', path: call.path, data, version: ANY_VERSION } as const;
  return call
    .writeOnce((connection) => connection.requestInBatch(operation, call))
    .catch(settings.retry.retries > 0 ? ignoreLoss : ignoring(NoNodeError));
}

/** Overwrites the node, or creates it. `acl`, if given, replaces an existing node's first. */
export async function upsert(
  client: Client,
  call: Call,
  data: Buffer,
  acl: Acl | undefined,
): Promise<Stat> {
  const { path } = call;
  for (;;) {
    const stat = await overwrite(call, data, ANY_VERSION, acl).catch(ignoring(NoNodeError));
    if (stat) return stat;
    client.ephemerals.refuseIfLost(path);
    const node = { path, data, mode: 'persistent', acl: acl ?? client.settings.acl } as const;
    const created = await createNode(client, call, { needsStat: true, ...node }).catch(
      ignoring(NodeExistsError, OutcomeUnknownError),
    );
    const ownStat = created && (created.stat ?? (await statAtBirth(call, path, data.length)));
    if (ownStat) return ownStat;
  }
}

/** Writes to a node that exists. A wrong version leaves its ACL alone too. */
export async function overwrite(
  call: Call,
  data: Buffer,
  version: number,
  acl: Acl | undefined,
): Promise<Stat> {
  const { path } = call;
  if (acl) {
    const isVersioned = version !== ANY_VERSION;
    const seen = isVersioned
      ? await call.read((connection) => lookUp(connection, path))
      : undefined;
    const applies = !seen || seen === HIDDEN || seen.version === version;
    if (applies) await setAclIfVersion(call, path, acl, ANY_VERSION);
  }
  return setIfVersion(call, path, data, version);
}
