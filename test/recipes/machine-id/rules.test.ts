import assert from 'node:assert/strict';
import fc from 'fast-check';
import { InvalidOptionError, SnowflakeLayout, TimestampOverflowError } from 'zk-cluster-state';
import {
  belongsTo,
  claimed,
  evicted,
  isAvailable,
  released,
  renewed,
} from '../../../dist/recipes/machine-id/slot.js';
import { Stamper } from '../../../dist/recipes/machine-id/stamper.js';
import { range } from '../../support/waiting.js';

const EPOCH = 1577203200000;

describe('SnowflakeLayout', () => {
  it("has CosId's layouts", () => {
    const bits = (...args) => {
      const { timestampBits, machineBits, sequenceBits, tickMs, epoch } = new SnowflakeLayout(
        ...args,
      );
      assert.equal(epoch, EPOCH);
      return `${timestampBits}/${machineBits}/${sequenceBits} of ${tickMs}`;
    };
    assert.equal(bits(), '41/10/12 of 1');
    assert.equal(bits('seconds'), '31/10/22 of 1000');
    assert.equal(bits('safe-milliseconds'), '41/3/9 of 1');
    assert.equal(bits('safe-seconds'), '31/3/19 of 1000');
    assert.equal(bits('safe-milliseconds', 5), '41/5/7 of 1');
    assert.equal(bits(undefined, 2), '41/2/12 of 1');
    assert.equal(bits({ unit: 'seconds', machineBits: 16 }), '31/16/16 of 1000');
  });

  it('packs and prints a known id, in UTC', () => {
    const layout = new SnowflakeLayout();
    const parts = { timestamp: Date.UTC(2019, 11, 24, 16, 0, 1, 5), machineId: 3, sequence: 7 };
    const id = (1005n << 22n) + (3n << 12n) + 7n;
    assert.equal(layout.pack(parts), id);
    assert.equal(layout.toFriendly(id), '20191224160001005-3-7');
    for (const typed of [id, Number(id), ` ${id}\n`, '20191224160001005-0003-0007']) {
      assert.deepEqual(layout.parse(typed), parts);
    }
  });

  it('refuses what does not fit', () => {
    const layout = new SnowflakeLayout();
    for (const id of [
      -1n,
      2n ** 63n,
      2 ** 53,
      1.5,
      '',
      '0x10',
      '20190231000000000-1-1',
      '20200101000000000-1024-1',
      null,
    ]) {
      assert.throws(() => layout.parse(id), InvalidOptionError, String(id));
    }
    for (const args of [
      ['millis'],
      [{ sequenceBits: 13 }],
      [{ epoc: 0 }],
      [{ machineBits: 3 }, 4],
      [undefined, 0],
      [undefined, 32],
    ]) {
      assert.throws(() => new SnowflakeLayout(...args), InvalidOptionError, JSON.stringify(args));
    }
  });

  it('gives back the parts of any id, and orders ids by time', () => {
    const below = (bits) => fc.integer({ min: 0, max: 2 ** bits - 1 });
    const cases = fc
      .record({
        unit: fc.constantFrom('milliseconds', 'seconds'),
        epoch: below(41),
        timestampBits: fc.integer({ min: 1, max: 36 }),
        machineBits: fc.integer({ min: 1, max: 31 }),
        sequenceBits: fc.integer({ min: 1, max: 30 }),
      })
      .filter((fields) => fields.timestampBits + fields.machineBits + fields.sequenceBits <= 63)
      .map((fields) => new SnowflakeLayout(fields))
      .chain((layout) => {
        const parts = fc.record(
          {
            timestamp: below(layout.timestampBits).map(
              (tick) => layout.epoch + tick * layout.tickMs,
            ),
            machineId: below(layout.machineBits),
            sequence: below(layout.sequenceBits),
          },
          { noNullPrototype: true },
        );
        return fc.tuple(fc.constant(layout), parts, parts);
      });
    const property = fc.property(cases, ([layout, a, b]) => {
      const id = layout.pack(a);
      assert.deepEqual(layout.parse(id), a);
      assert.equal(layout.fromFriendly(layout.toFriendly(id)), id);
      assert.ok(id < 2n ** BigInt(layout.totalBits));
      if (a.timestamp < b.timestamp) assert.ok(id < layout.pack(b));
    });
    fc.assert(property, { seed: 41, numRuns: 1000 });
  });
});

describe('the generator', () => {
  const layout = new SnowflakeLayout({ epoch: 0, sequenceBits: 3, timestampBits: 10 });
  function stamperAt(floor, clock) {
    const stamper = new Stamper(layout, 1, floor, clock);
    stamper.reservedUntil = 5000;
    const next = () => {
      const { timestamp, sequence } = layout.parse(stamper.next());
      return `${timestamp}.${sequence}`;
    };
    return next;
  }

  it("carries its sequence across ticks until it is half used, as CosId's does", () => {
    let now = 100;
    const next = stamperAt(0, () => now++);
    assert.equal(range(5).map(next).join(), '100.1,101.2,102.3,103.1,104.2');
  });

  it('counts on from the floor, a tick for each full sequence, while the clock is behind', () => {
    const next = stamperAt(500, () => 100);
    assert.equal(
      range(10).map(next).join(),
      '501.0,501.1,501.2,501.3,501.4,501.5,501.6,501.7,502.0,502.1',
    );
  });

  it('waits for the next millisecond when one is full', () => {
    const real = new SnowflakeLayout({ sequenceBits: 2 });
    const stamper = new Stamper(real, 1, 0);
    stamper.reservedUntil = Infinity;
    for (let n = 0; n < 200; n++) assert.ok(real.parse(stamper.next()).timestamp <= Date.now());
  });

  it('throws when the timestamp bits are used up', () => {
    assert.throws(
      stamperAt(0, () => 1024),
      TimestampOverflowError,
    );
  });
});

describe('the slot rules', () => {
  const step = fc.record({
    action: fc.constantFrom(...'claim claim renew release evict stamp stamp stamp'.split(' ')),
    who: fc.nat(2),
    instance: fc.record({ instanceId: fc.constantFrom('a', 'b'), stable: fc.boolean() }),
    clockOffset: fc.integer({ min: -5000, max: 5000 }),
    elapsed: fc.nat(1500),
    count: fc.integer({ min: 1, max: 9 }),
    isAcknowledged: fc.boolean(),
  });

  it('give no tick to two holders, whatever their clocks and whichever replies are lost', () => {
    let takeovers = 0;
    const steps = fc.array(step, { minLength: 40, maxLength: 120 });
    const property = fc.property(
      fc.constantFrom('milliseconds', 'seconds'),
      steps,
      (unit, script) => {
        const layout = new SnowflakeLayout({ unit, epoch: 0, sequenceBits: 2 });
        const stampedBy = new Map();
        const holders = [];
        let [slot, serverTime, clock] = [undefined, 1_000_000, 0];
        // Each reading moves the clock on, so that a full tick need not be waited out.
        const readClock = () => (clock += layout.tickMs / 4);
        for (const [index, { action, who, instance, count, ...timing }] of script.entries()) {
          serverTime += timing.elapsed;
          clock = serverTime + timing.clockOffset;
          const holder = holders[who];
          const isCurrent = holder && holder.incarnation === slot.incarnation;
          if (
            action === 'claim' &&
            (!slot || belongsTo(slot, instance) || isAvailable(slot, serverTime))
          ) {
            assert.ok(!slot?.stable || belongsTo(slot, instance));
            const stamper = new Stamper(layout, 0, slot?.reservedUntil ?? 0, readClock);
            slot = claimed(instance, String(index), slot?.reservedUntil ?? 0, clock, 2000);
            stamper.reservedUntil = slot.reservedUntil;
            holders[who] = { incarnation: slot.incarnation, stamper, last: -1n };
            takeovers++;
          } else if (action === 'renew' && isCurrent) {
            const before = slot.reservedUntil;
            slot = renewed(slot, clock, 2000, holder.stamper.highWater);
            assert.ok(slot.reservedUntil >= before);
            if (timing.isAcknowledged) holder.stamper.reservedUntil = slot.reservedUntil;
          } else if (action === 'release' && isCurrent) {
            slot = released(slot, holder.stamper.highWater);
            assert.equal(isAvailable(slot, 0), !slot.stable);
            holders[who] = undefined;
          } else if (action === 'evict' && slot) {
            slot = evicted(slot, String(index));
          } else if (action === 'stamp' && holder) {
            for (const id of range(count).flatMap(() => holder.stamper.next() ?? [])) {
              const { timestamp } = layout.parse(id);
              assert.ok(id > holder.last && timestamp <= slot.reservedUntil);
              assert.equal(stampedBy.get(timestamp) ?? holder, holder);
              stampedBy.set(timestamp, holder);
              holder.last = id;
            }
          }
        }
      },
    );
    fc.assert(property, { seed: 10, numRuns: 500 });
    assert.ok(takeovers > 2000, `only ${takeovers} claims`);
  });
});
