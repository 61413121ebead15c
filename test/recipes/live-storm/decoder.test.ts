import assert from 'node:assert/strict';
import zlib, { gunzipSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { InvalidDataError } from 'zk-cluster-state';
import { stormCodec } from '../../../dist/recipes/live-storm/codec.js';
import * as structs from '../../../dist/recipes/live-storm/structs.js';
import { heapAfterGc, range } from '../../support/waiting.js';
import { readSavedTree } from './saved-tree.js';
import * as write from './thrift-writer.js';

const MAX_BYTES = 16 * 2 ** 20;
const AWKWARD_KEYS = ['__proto__', 'toString', '600', String(2 ** 32 - 2)];
const STRUCTS = {
  assignments: structs.assignment,
  errors: structs.componentError,
  logconfigs: structs.logConfig,
  nimbuses: structs.nimbus,
  storms: structs.topology,
  supervisors: structs.supervisor,
  workerbeats: structs.workerHeartbeat,
};

const decode = (data: Buffer, type = structs.topology) => stormCodec(type).decode(data, '/p');
const refuses = (data: Buffer, message: RegExp, type?) =>
  assert.throws(() => decode(data, type), { code: 'INVALID_DATA', path: '/p', message });
const check = (...parts) => fc.assert(fc.property(...parts), { seed: 26, numRuns: 300 });

/** Storm's own records, as plain Thrift. */
const records = readSavedTree().nodes.flatMap(({ path, data }) => {
  const type = STRUCTS[path.split('/')[2]];
  return type && data[0] === 0x1f ? [{ type, bytes: gunzipSync(data) }] : [];
});
const anyRecord = fc.nat(records.length - 1).map((index) => records[index]);
const anyText = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom(...AWKWARD_KEYS));

const { anyValue } = fc.letrec<{ anyValue: write.Value }>((tie) => {
  const several = fc.tuple(tie('anyValue'), fc.nat(3)).map(([one, n]) => range(n).map(() => one));
  return {
    anyValue: fc.oneof(
      { maxDepth: 4 },
      fc.oneof(
        fc.boolean().map(write.bool),
        fc.double().map(write.double),
        fc.integer().map(write.i32),
        fc.maxSafeInteger().map(write.i64),
        anyText.map(write.string),
        // A byte, an i16 and a UUID, which Storm does not use.
        fc
          .constantFrom([3, 1], [6, 2], [16, 16])
          .map(([wire, size]) => ({ wire, bytes: Buffer.alloc(size, 1) })),
      ),
      several.map((elements) => write.list(elements)),
      several.map(write.set),
      fc.tuple(several, tie('anyValue')).map(([keys, to]) => write.map(keys.map((k) => [k, to]))),
      fc.array(tie('anyValue'), { maxLength: 3 }).map((fields) => write.struct({ ...fields })),
    ),
  };
});

function decodesOrRefuses(data: Buffer, type) {
  try {
    decode(data, type);
  } catch (error) {
    assert.ok(error instanceof InvalidDataError, error);
    // Each refusal is the decoder's own, and not an accident such as a read out of range.
    assert.match(error.message, /not valid: (its? |Thrift has no type|-?\d+ stands for none)/);
  }
}

describe("the decoder of Storm's records", () => {
  it('keeps any name and number', () => {
    const executors = fc.uniqueArray(fc.tuple(anyText, fc.integer()), { selector: ([key]) => key });
    check(anyText, executors, fc.maxSafeInteger(), (name, entries, seconds) => {
      const counts = write.map(entries.map(([key, n]) => [write.string(key), write.i32(n)]));
      assert.deepEqual(decode(write.stormBase(name, 2, { 4: counts, 5: write.i64(seconds) })), {
        name,
        status: 'INACTIVE',
        numWorkers: 1,
        componentExecutors: Object.fromEntries(entries),
        launchTimeSecs: seconds,
      });
    });
  });

  it("keeps a bolt's inputs apart, whatever their names", () => {
    const inputs = [
      ['a:b', 'c'],
      ['a', 'b:c'],
      ['a', '__proto__'],
    ].map(([component, stream], index) => [
      write.struct({ 1: write.string(component), 2: write.string(stream) }),
      write.i64(index),
    ]);
    const none = write.map([]);
    const acked = write.map([[write.string('600'), write.map(inputs)]]);
    const bolt = write.struct({ 1: acked, 2: none, 3: none, 4: none, 5: none });
    const stats = write.struct({
      1: none,
      2: none,
      3: write.struct({ 1: bolt }),
      4: write.double(1),
    });
    const executor = write.struct({ 1: write.i32(2), 2: write.i32(3) });
    const { bytes } = write.struct({ 2: write.map([[executor, stats]]), 3: write.i64(2 ** 33) });
    const { timeSecs, executorStats } = decode(bytes, structs.workerHeartbeat);
    assert.equal(timeSecs, 2 ** 33);
    assert.equal(
      JSON.stringify(executorStats['2-3'].specific.bolt.acked),
      '{"600":{"a:b":{"c":0},"a":{"b:c":1,"__proto__":2}}}',
    );
  });

  it('skips a field of any type that it does not know', () => {
    check(
      anyRecord,
      fc.integer({ min: 12, max: 32767 }),
      anyValue,
      ({ type, bytes }, id, extra) => {
        const field = write.struct({ [id]: extra }).bytes.subarray(0, -1);
        assert.deepEqual(decode(Buffer.concat([field, bytes]), type), decode(bytes, type));
      },
    );
  });

  it('refuses every record that is cut short, inside its gzip or with it', () => {
    check(anyRecord, fc.nat(), ({ type, bytes }, at) => {
      const cut = (whole: Buffer) => whole.subarray(0, 2 + (at % (whole.length - 2)));
      refuses(gzipSync(cut(bytes)), /cut short/, type);
      refuses(cut(gzipSync(bytes)), /gzip cannot be decompressed/, type);
    });
  });

  it('gives a record or InvalidDataError for damaged and random bytes', () => {
    const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 });
    check(anyRecord, damage, fc.boolean(), ({ type, bytes }, changes, isCompressed) => {
      const data = isCompressed ? gzipSync(bytes) : Buffer.from(bytes);
      for (const [at, byte] of changes) data[at % data.length] = byte;
      decodesOrRefuses(data, type);
    });
    check(anyRecord, fc.uint8Array(), ({ type }, bytes) =>
      decodesOrRefuses(Buffer.from(bytes), type),
    );
    check(anyRecord, fc.array(anyValue), ({ type }, fields) =>
      decodesOrRefuses(write.struct({ ...fields }).bytes, type),
    );
  });

  it('names what is wrong', () => {
    refuses(write.struct({ 2: write.i32(1) }).bytes, /lacks the field name/);
    refuses(write.stormBase('t', 5), /5 stands for none of ACTIVE, INACTIVE/);
    refuses(write.stormBase('t', 1, { 6: write.i32(1) }), /type 8 where Storm writes 11 \(string/);
    refuses(Buffer.concat([write.stormBase('t'), Buffer.of(0)]), /bytes after its end/);
    refuses(write.stormBase('t', 1, { 6: { ...write.i32(-1), wire: 11 } }), /negative length/);
    refuses(Buffer.from('{"name":"words","status":"ACTIVE"}'), /Thrift has no type 123/);
    const portless = write.struct({ 1: write.string('node'), 2: write.set([]) });
    const executors = write.map([[write.list([write.i64(1), write.i64(1)]), portless]]);
    refuses(write.struct({ 3: executors }).bytes, /without a port/, structs.assignment);
  });

  it("takes an empty node and Storm's placeholder for no record", () => {
    assert.deepEqual([decode(Buffer.of()), decode(Buffer.of(7))], [undefined, undefined]);
  });

  describe('has a cap', () => {
    const ofSize = (size: number) => write.stormBase('n'.repeat(size - write.stormBase('').length));

    it('of 32 levels', () => {
      const nested = (levels: number) =>
        write.stormBase('t', 1, {
          99: range(levels - 1).reduce((inner) => write.list([inner]), write.bool(true)),
        });
      assert.equal(decode(nested(32)).name, 't');
      refuses(nested(33), /nests more than 32 deep/);
      refuses(gzipSync(Buffer.alloc(1_000_000, 12)), /nests more than 32 deep/);
    });

    it('of 1,000,000 values, which it applies before it reads them', () => {
      const flags = (count: number, present = count) => {
        const bytes = Buffer.concat([Buffer.of(2), write.i32(count).bytes, Buffer.alloc(present)]);
        return write.stormBase('t', 1, { 99: { wire: 15, bytes } });
      };
      assert.equal(decode(flags(1_000_000 - 4)).name, 't');
      refuses(flags(1_000_000 - 3), /more than 1000000 values/);
      refuses(flags(2 ** 31 - 1, 0), /more than 1000000 values/);
    });

    it('that also holds for names which are numbers', () => {
      const resources = write.map([[write.string('1000'), write.double(1)]]);
      const overrides = write.map(range(5000).map((n) => [write.string(`c${n}`), resources]));
      const data = write.stormBase('t', 1, {
        7: write.struct({ 2: write.struct({ 4: overrides }) }),
      });
      const before = heapAfterGc();
      const { rebalanceOptions } = decode(data).topologyActionOptions;
      // As arrays, they would take 60 MB.
      assert.ok(heapAfterGc() - before < 10_000_000);
      assert.deepEqual(rebalanceOptions.topologyResourcesOverrides.c4999, { 1000: 1 });
    });

    it('of 16 MiB on gzip', () => {
      assert.equal(decode(gzipSync(ofSize(MAX_BYTES))).status, 'ACTIVE');
      refuses(gzipSync(ofSize(MAX_BYTES + 1)), /more than 16777216 bytes/);
      const gigabyte = Buffer.concat(Array(1024).fill(gzipSync(Buffer.alloc(2 ** 20))));
      refuses(gigabyte, /more than 16777216 bytes/);
    });

    it('of 16 MiB on zstd, and on its window', function () {
      if (!zlib.zstdCompressSync) this.skip();
      assert.equal(decode(zlib.zstdCompressSync(ofSize(MAX_BYTES))).status, 'ACTIVE');
      refuses(zlib.zstdCompressSync(ofSize(MAX_BYTES + 1)), /more than 16777216 bytes/);
      // A frame of unknown size, with one block that is stored as it is.
      const record = write.stormBase('t');
      const framed = (windowLog: number) =>
        Buffer.concat([
          Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0, (windowLog - 10) << 3, record.length * 8 + 1, 0, 0),
          record,
        ]);
      assert.equal(decode(framed(24)).name, 't');
      refuses(framed(25), /zstd cannot be decompressed: .*memory/);
    });
  });

  it('reads zstd as it does gzip, and refuses it when it is cut short or damaged', function () {
    if (!zlib.zstdCompressSync) this.skip();
    check(anyRecord, fc.nat(), fc.nat(255), ({ type, bytes }, at, byte) => {
      const data = zlib.zstdCompressSync(bytes);
      assert.deepEqual(decode(data, type), decode(gzipSync(bytes), type));
      refuses(data.subarray(0, 4 + (at % (data.length - 4))), /cut short|zstd cannot/, type);
      data[at % data.length] = byte;
      decodesOrRefuses(data, type);
    });
  });
});
