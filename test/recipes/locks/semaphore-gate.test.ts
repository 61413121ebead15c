import assert from 'node:assert/strict';
import { Semaphore } from 'zk-cluster-state';
import { connect } from '../../support/context.js';
import { relay } from '../../support/relay.js';
import { until } from '../../support/waiting.js';

const DELETE = 2;

describe('a semaphore whose permit is lost while it releases its gate', () => {
  it('takes another, and does not hand out the one that has gone', async () => {
    let [heldBack, isReleased] = [undefined, false];
    const request = (frame, number) => {
      const isGateDelete =
        number > 0 && frame.readInt32BE(8) === DELETE && frame.includes('/locks/');
      if (isGateDelete && !heldBack) return (heldBack = frame).subarray(0, 0);
      if (!isReleased || heldBack.length === 0) return frame;
      const both = Buffer.concat([heldBack, frame]);
      heldBack = Buffer.alloc(0);
      return both;
    };
    const [state, other] = [
      await connect({ driver: 'wire' }, await relay({ request })),
      await connect(),
    ];
    const acquiring = new Semaphore(state, '/s', { permits: 1, drainMs: 0 }).acquire();
    await until(() => heldBack);
    const [lease] = await other.getChildren('/s/leases');
    await other.setData(`/s/leases/${lease}`, '__REVOKE__');
    await until(async () => !(await other.exists(`/s/leases/${lease}`)));
    isReleased = true;
    await state.sync();
    assert.equal((await acquiring).isHeld, true);
  });
});
