import { connect, type Socket } from 'node:net';
import { MAX_INT32 } from '../../node.js';
import type { Address } from './ports.js';

/** `heartbeat` is the write that the lease sends, which no rule for `setData` should match. */
export type Operation =
  | 'create'
  | 'delete'
  | 'exists'
  | 'getData'
  | 'setData'
  | 'setAcl'
  | 'getChildren'
  | 'heartbeat'
  | 'other';

const OPERATIONS: Record<number, Operation> = {
  1: 'create',
  2: 'delete',
  3: 'exists',
  4: 'getData',
  5: 'setData',
  7: 'setAcl',
  8: 'getChildren',
  12: 'getChildren',
  15: 'create',
  19: 'create',
  21: 'create',
};
const CLOSE_SESSION = Buffer.from('0000000800000001fffffff5', 'hex');
export const WATCH_EVENT_XID = -1;

/** Hands over each length-prefixed message whole, with its prefix. */
export function onFrames(socket: Socket, onFrame: (frame: Buffer) => void): void {
  let pending: Buffer = Buffer.alloc(0);
  socket.on('data', (chunk: Buffer) => {
    pending = pending.length > 0 ? Buffer.concat([pending, chunk]) : chunk;
    while (pending.length >= 4 && pending.length >= 4 + pending.readUInt32BE(0)) {
      const frame = pending.subarray(0, 4 + pending.readUInt32BE(0));
      pending = pending.subarray(frame.length);
      onFrame(frame);
    }
  });
}

export function xidOf(frame: Buffer): number {
  return frame.readInt32BE(4);
}

export function parseRequest(frame: Buffer): { operation: Operation; path: string } {
  const operation = OPERATIONS[frame.readInt32BE(8)];
  if (!operation) return { operation: 'other', path: '' };
  const path = frame.toString('utf8', 16, 16 + frame.readInt32BE(12));
  const isHeartbeat = operation === 'setData' && frame.readInt32BE(frame.length - 4) === MAX_INT32;
  return { operation: isHeartbeat ? 'heartbeat' : operation, path };
}

/** The timeout, session id and password of a connect reply, or `undefined` for "expired". */
export function parseGrant(frame: Buffer): Buffer | undefined {
  return frame.readInt32BE(8) > 0 ? Buffer.from(frame.subarray(8, 40)) : undefined;
}

/** Takes a session over and closes it. Resolves true if the server said that it is gone. */
export function closeSession(server: Address, grant: Buffer): Promise<boolean> {
  const request = Buffer.concat([Buffer.alloc(16), grant]);
  request.writeInt32BE(request.length - 4);
  const socket = connect(server);
  let granted = false;
  return new Promise<boolean>((resolve) => {
    socket.on('error', () => {}).on('close', () => resolve(false));
    socket.setTimeout(2000, () => resolve(false));
    onFrames(socket, (frame) => {
      if (granted) return resolve(frame.readInt32BE(16) === 0);
      if (!parseGrant(frame)) return resolve(true);
      granted = true;
      socket.write(CLOSE_SESSION);
    });
    socket.write(request);
  }).finally(() => socket.destroy());
}

/** Opening a session and closing it are both writes. */
export function commitsWrites(server: Address): Promise<boolean> {
  const noSessionYet = Buffer.alloc(32);
  noSessionYet.writeInt32BE(4000, 0);
  noSessionYet.writeInt32BE(16, 12);
  return closeSession(server, noSessionYet);
}
