import { type Reader, Writer } from './jute.js';

const PROTOCOL_VERSION = 0;
const PASSWORD_BYTES = 16;

export interface Handshake {
  readonly lastZxidSeen: number;
  readonly timeoutMs: number;
  /** 0 asks for a new session. */
  readonly sessionId: bigint;
  readonly hasRightPassword: boolean;
  /** Old clients send no such flag, and expect none. */
  readonly hasReadOnlyFlag: boolean;
}

export function readHandshake(request: Reader): Handshake {
  request.int(); // The protocol's version.
  const [lastZxidSeen, timeoutMs, sessionId] = [request.long(), request.int(), request.sessionId()];
  const hasRightPassword = request.buffer()?.equals(passwordOf(sessionId)) ?? false;
  return { lastZxidSeen, timeoutMs, sessionId, hasRightPassword, hasReadOnlyFlag: request.hasMore };
}

/** With zeros, it says that the session has expired. */
export function grantFrame(asked: Handshake, sessionId: bigint, timeoutMs: number): Buffer {
  const grant = new Writer().int(PROTOCOL_VERSION).int(timeoutMs).sessionId(sessionId);
  grant.buffer(passwordOf(sessionId));
  return (asked.hasReadOnlyFlag ? grant.boolean(false) : grant).frame();
}

/** It follows from the id, as ZooKeeper's does, so that any server can check it. */
function passwordOf(sessionId: bigint): Buffer {
  const password = Buffer.alloc(PASSWORD_BYTES);
  password.writeBigUInt64LE(sessionId);
  return password;
}
