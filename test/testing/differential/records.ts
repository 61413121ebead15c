// The records of zookeeper.jute. The real server is sent the same bytes, and so checks this file too.
import { type Reader, Writer } from '../../../dist/testing/embedded/jute.js';
import { Opcode } from '../../../dist/testing/embedded/protocol.js';

const OPCODES = { ...Opcode, unknown: 999 };
const NAMES = new Map(Object.entries(Opcode).map(([name, opcode]) => [opcode as number, name]));

/** Turns what differs between two servers into what should not, and back. */
export interface Translation {
  readonly root: string;
  readonly lastZxid: number;
  zxid(zxid: number): unknown;
  session(id: bigint): unknown;
}

export function encode(xid: number, request, translation: Translation): Buffer {
  const writer = new Writer().int(xid).int(OPCODES[request.op]);
  writeFields(writer, request, translation);
  const whole = writer.frame();
  const { bytesMissing = 0, size = whole.length - 4 - bytesMissing } = request;
  const frame = Buffer.concat([whole], 4 + size);
  frame.writeInt32BE(size);
  return frame;
}

function writeFields(writer: Writer, { op, ...fields }, translation: Translation) {
  const path = (each: string) => writer.string(each.replace('~', translation.root));
  const paths = (all: string[]) => writer.vector(all, path);
  const int = (value: number) => writer.int(value);
  const header = (opcode: number) =>
    writer
      .int(opcode)
      .boolean(opcode === Opcode.error)
      .int(-1);
  /** In the order in which every record has them. */
  const encoders = {
    zxidsAgo: (count) => writer.long(translation.lastZxid - count),
    path,
    data: (data) =>
      Array.isArray(data) ? paths(data) : writer.buffer(data === null ? null : Buffer.from(data)),
    acl: (acl) =>
      writer.vector(acl, ({ who, perms }) => {
        const [, scheme, id] = /^(\w+):(.*)$/.exec(who);
        writer.int(perms).string(scheme).string(id);
      }),
    flags: int,
    ttlMs: (ttlMs) => writer.long(ttlMs),
    version: int,
    watch: (watch) => writer.boolean(watch),
    mode: int,
    watcherType: int,
    exists: paths,
    children: paths,
    persistent: paths,
    recursive: paths,
    scheme: (scheme) => writer.int(0).string(scheme),
    login: (login) => writer.string(login),
    steps(steps) {
      for (const step of steps) writeFields(header(OPCODES[step.op]), step, translation);
      header(Opcode.error);
    },
  };
  for (const [name, write] of Object.entries(encoders)) if (name in fields) write(fields[name]);
  if (op === 'sasl') writer.string('');
}

/** Whatever ZooKeeper keeps in a hash set is sorted. */
export function decode(op: string, reader: Reader, translation: Translation): unknown {
  const text = () => reader.string().replace(translation.root, '~');
  const texts = () => reader.vector(text).sort();
  const zxid = () => translation.zxid(reader.long());
  const time = () => (Math.abs(Date.now() - reader.long()) < 3_600_000 ? 'recent' : 'never');
  const stat = () => ({
    czxid: zxid(),
    mzxid: zxid(),
    ctime: time(),
    mtime: time(),
    version: reader.int(),
    cversion: reader.int(),
    aversion: reader.int(),
    ephemeralOwner: translation.session(reader.sessionId()),
    dataLength: reader.int(),
    numChildren: reader.int(),
    pzxid: zxid(),
  });
  const created = () => ({ path: text(), stat: stat() });
  const data = () => reader.buffer()?.toString() ?? null;
  const steps = () =>
    reader.steps((opcode) => [NAMES.get(opcode), decode(NAMES.get(opcode), reader, translation)]);
  const decoders = {
    event: () => ({ type: reader.int(), state: reader.int(), path: text() }),
    create: text,
    create2: created,
    createContainer: created,
    createTtl: created,
    exists: stat,
    setData: stat,
    setAcl: stat,
    getData: () => ({ data: data(), stat: stat() }),
    getChildren: texts,
    getChildren2: () => ({ names: texts(), stat: stat() }),
    getAcl: () => ({
      acl: reader.vector(() => `${reader.int()} ${text()}:${text()}`).sort(),
      stat: stat(),
    }),
    getAllChildrenNumber: () => reader.int(),
    getEphemerals: texts,
    sync: text,
    whoAmI: () => reader.vector(() => `${text()}:${text()}`).sort(),
    addWatch: () => reader.int(),
    sasl: data,
    multi: steps,
    multiRead: steps,
    error: () => reader.int(),
  };
  return decoders[op]?.();
}
