import assert from 'node:assert/strict';
import { Clock } from '../../dist/scripts/simulate/time/clock.js';
import { EventQueue } from '../../dist/scripts/simulate/time/event-queue.js';
import { Timer } from '../../dist/scripts/simulate/time/timer.js';
import { World } from '../../dist/scripts/simulate/time/world.js';
import { range } from '../support/waiting.js';

describe('virtual time', () => {
  let world, seen;
  beforeEach(() => ([world, seen] = [new World('test'), []]));

  const spawn = (rate) =>
    world.spawn({ clock: new Clock(world.events, rate), onCrash: assert.ifError });
  const note = (name) => () => seen.push([name, Math.round(world.events.now)]);

  async function runUntil(endMs) {
    world.events.at(endMs, () => world.end());
    await world.run();
  }

  it('runs events by their time, and else in the order of scheduling', () => {
    const queue = new EventQueue();
    const events = range(500).map((order) => ({ at: world.random.between(0, 50), order }));
    for (const event of events) queue.at(event.at, () => seen.push(event));
    while (queue.runNext());
    assert.deepEqual(
      seen,
      events.toSorted((a, b) => a.at - b.at),
    );
  });

  it('settles the promises of one callback before it runs the next', async () => {
    const process = spawn();
    process.enqueue('io', async () => {
      for (let n = 0; n < 100; n++) await null;
      seen.push('first');
    });
    process.enqueue('io', () => seen.push('second'));
    await runUntil(10);
    assert.deepEqual(seen, ['first', 'second']);
  });

  it('reads the sockets between a late timer and its immediate, as Node does', async () => {
    const process = spawn();
    new Timer(process, 'timeout', () => new Timer(process, 'immediate', note('immediate')), 10);
    world.events.at(5, () => process.stall(95));
    world.events.at(50, () => process.enqueue('io', note('read')));
    await runUntil(200);
    assert.deepEqual(seen, [
      ['read', 100],
      ['immediate', 100],
    ]);
  });

  it("times each process by its own clock, which a suspended machine's stops", async () => {
    const [fast, suspended] = [spawn(2), spawn()];
    new Timer(fast, 'timeout', note('fast'), 100);
    new Timer(suspended, 'timeout', note('suspended'), 100);
    world.events.at(10, () => {
      suspended.clock.skip(300);
      suspended.stall(300);
    });
    await runUntil(1000);
    assert.deepEqual(seen, [
      ['fast', 50],
      ['suspended', 400],
    ]);
  });

  it('fires no timer that was cleared, refreshed since, or whose process was killed', async () => {
    const [process, killed] = [spawn(), spawn()];
    new Timer(process, 'timeout', note('cleared'), 100).close();
    const refreshed = new Timer(process, 'timeout', note('refreshed'), 100);
    new Timer(killed, 'timeout', note('killed'), 100);
    world.events.at(60, () => {
      refreshed.refresh();
      killed.kill();
    });
    await runUntil(1000);
    assert.deepEqual(seen, [['refreshed', 160]]);
  });
});
