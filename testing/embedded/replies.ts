import type { DataNode } from './data-tree.js';
import { Writer } from './jute.js';
import { type EventType, OK, Opcode } from './protocol.js';

const EVENT_XID = -1;
const CONNECTED = 3;

export function replyHeader(xid: number, zxid: number, code = OK): Writer {
  return new Writer().int(xid).long(zxid).int(code);
}

export function eventFrame(type: EventType, path: string, zxid: number): Buffer {
  return replyHeader(EVENT_XID, zxid).int(type).int(CONNECTED).string(path).frame();
}

export function writeStat(reply: Writer, node: DataNode): void {
  const { lifetime, children } = node;
  const childrenDeleted = node.childrenCreated - children.size;
  reply
    .long(node.czxid)
    .long(node.mzxid)
    .long(node.ctime)
    .long(node.mtime)
    .int(node.version)
    .int(node.childrenCreated + childrenDeleted)
    .int(node.aversion)
    .sessionId(lifetime.kind === 'ephemeral' ? lifetime.owner : 0n)
    .int(node.data?.length ?? 0)
    .int(children.size)
    .long(node.pzxid);
}

export function beginStep(reply: Writer, opcode: number): Writer {
  return reply.int(opcode).boolean(false).int(OK);
}

export function writeFailedStep(reply: Writer, code: number): void {
  reply.int(Opcode.error).boolean(false).int(code).int(code);
}

export function endSteps(reply: Writer): void {
  reply.int(Opcode.error).boolean(true).int(-1);
}
