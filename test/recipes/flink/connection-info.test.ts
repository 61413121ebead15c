import assert from 'node:assert/strict';
import fc from 'fast-check';
import { InvalidDataError } from 'zk-cluster-state';
import {
  decodeConnectionInfo,
  encodeConnectionInfo,
} from '../../../dist/recipes/flink/connection-info.js';
import { connect } from '../../support/context.js';
import { useJvm } from '../../support/peers.js';

const sessionId = '00112233-4455-6677-8899-aabbccddeeff';

describe('connection_info', () => {
  it("has the JDK's bytes, in both directions", async function () {
    await connect();
    const jvm = await useJvm(this);
    const lengths = [0, 253, 254, 1022, 1023, 1277, 1278, 2046, 65_535];
    const addresses = ['a:1', 'akka.tcp://flink@größe.中国:6123/😀\0\ud800', '中'.repeat(1000)];
    for (const address of [...addresses, ...lengths.map((length) => 'x'.repeat(length))]) {
      const utf16 = Buffer.from(address, 'utf16le').swap16().toString('hex');
      const theirs = Buffer.from(await jvm(`flink.encode ${sessionId} ${utf16}`), 'hex');
      const ours = encodeConnectionInfo({ address, sessionId });
      assert.deepEqual(decodeConnectionInfo(theirs, '/x'), { address, sessionId });
      assert.equal(await jvm(`flink.decode ${ours.toString('hex')}`), `${sessionId} ${utf16}`);
      assert.ok(ours.equals(theirs));
    }
  });

  it('is refused when cut short, extended or of another class', () => {
    const right = encodeConnectionInfo({ address: 'a:1', sessionId });
    const wrong = fc.oneof(
      fc.integer({ min: 1, max: right.length - 1 }).map((end) => right.subarray(0, end)),
      fc.uint8Array({ minLength: 1 }).map((tail) => Buffer.concat([right, tail])),
      fc
        .uint8Array({ minLength: 1, size: 'medium' })
        .map((tail) => Buffer.concat([right.subarray(0, 5), tail])),
      fc.constant(Buffer.from(right.toString('latin1').replace('UUID', 'Date'), 'latin1')),
    );
    const isRefused = (data) =>
      assert.throws(() => decodeConnectionInfo(data, '/x'), InvalidDataError);
    fc.assert(fc.property(wrong, isRefused), { seed: 3, numRuns: 500 });
  });
});
