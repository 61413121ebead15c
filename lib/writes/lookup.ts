import type { Connection } from '../driver/connection.js';
import { NoAuthError } from '../errors.js';
import type { Stat } from '../protocol/node.js';

/** A node that is there, but whose `Stat` an ACL hides. Servers from 3.8.4 and 3.9.2 do that. */
export const HIDDEN = 'hidden';

export type Sighting = Stat | typeof HIDDEN | undefined;

export function orHidden(error: unknown): typeof HIDDEN {
  if (error instanceof NoAuthError) return HIDDEN;
  throw error;
}

export function lookUp(connection: Connection, path: string): Promise<Sighting> {
  return connection.exists(path).catch(orHidden);
}

/** Whether the node is an ephemeral one of the connection's session. */
export async function isOurs(
  connection: Connection,
  path: string,
  seen: Sighting,
): Promise<boolean> {
  if (seen !== HIDDEN) return seen?.ephemeralOwner === connection.sessionId;
  if (!connection.isModern) return false;
  return (await connection.request({ type: 'getEphemerals', path })).includes(path);
}
