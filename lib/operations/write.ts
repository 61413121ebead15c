import { type Acl, hidesData } from '../acl.js';
import type { Call } from '../call.js';
import type { Client } from '../client.js';
import { ConnectionLoss } from '../driver/result-codes.js';
import {
  BadVersionError,
  ignoring,
  NoAuthError,
  NodeExistsError,
  NoNodeError,
  OutcomeUnknownError,
} from '../errors.js';
import { ANY_VERSION, type Data, type Stat, toBytes } from '../node.js';
import { abortable } from '../waiting.js';
import { createNode } from './create.js';
import { setIfVersion } from './versioned.js';

export type Updater = (old: Buffer | undefined) => Data | Promise<Data>;

/** Overwrites or creates the node. `acl`, if given, replaces an existing node's first. */
export function setData(client: Client, call: Call, data: Buffer, acl?: Acl): Promise<Stat> {
  const { path } = call;
  const write = async (): Promise<Stat> => {
    for (;;) {
      const stat = await overwrite(client, call, data, ANY_VERSION, acl).catch(
        ignoring(NoNodeError),
      );
      if (stat) return stat;
      const node = { path, data, mode: 'persistent', acl: acl ?? client.settings.acl } as const;
      const created = await createNode(client, call, node).catch(
        ignoring(NodeExistsError, OutcomeUnknownError),
      );
      const createdStat = created && (await call.read((connection) => connection.exists(path)));
      if (createdStat) return createdStat;
    }
  };
  const { connection } = client.link;
  if (!connection || acl || hidesData(client.settings.acl)) return client.order.inTurn(path, write);
  const mayRepeat = client.settings.retry.retries > 0;
  const hasty = (): Promise<Stat | undefined> =>
    call
      .writeOnce(connection.set(path, data, ANY_VERSION))
      .catch(mayRepeat ? ignoring(NoNodeError, ConnectionLoss) : ignoring(NoNodeError));
  return client.order.overwrite(path, hasty, write);
}

/** Writes to a node that exists. */
export async function overwrite(
  client: Client,
  call: Call,
  data: Buffer,
  version: number,
  acl?: Acl,
): Promise<Stat> {
  const { path } = call;
  const defaultAcl = client.settings.acl;
  if (acl ?? hidesData(defaultAcl)) {
    const stat = await call.read((connection) => connection.exists(path));
    if (!stat) throw new NoNodeError(`No such node: ${path}`, { path });
    const applies = version === ANY_VERSION || version === stat.version;
    // Its creator has yet to set the ACL, or died before it could: the node is still open to all.
    const isUnfinished = stat.version === 0 && stat.aversion === 0 && stat.dataLength === 0;
    const wanted = acl ?? (isUnfinished ? defaultAcl : undefined);
    if (wanted && applies) {
      await call
        .write((connection) => connection.setAcl(path, wanted, ANY_VERSION))
        .catch(acl ? ignoring() : ignoring(NoAuthError));
    }
  }
  if (version !== ANY_VERSION) return setIfVersion(call, path, data, version);
  return call.write((connection) => connection.set(path, data, version));
}

/** Reads, computes and writes against the version read, until no other write comes between. */
export async function update(
  client: Client,
  call: Call,
  updater: Updater,
  acl?: Acl,
): Promise<Buffer> {
  const { path } = call;
  for (;;) {
    const old = await call.read((connection) => connection.get(path));
    const next = updater(old && Buffer.from(old.data));
    // An updater that never settles must not hold up the later updates of the path for ever.
    const data = toBytes(
      await (next instanceof Promise ? abortable(next, call.signal) : next),
      path,
    );
    client.checkSize(path, data.length);
    const write = (): Promise<unknown> =>
      old
        ? overwrite(client, call, data, old.stat.version, acl)
        : createNode(client, call, {
            path,
            data,
            mode: 'persistent',
            acl: acl ?? client.settings.acl,
          });
    const written = await client.order
      .inTurn(path, write)
      .catch(ignoring(BadVersionError, NoNodeError, NodeExistsError));
    if (written) return data;
  }
}
