import assert from 'node:assert/strict';
import { needsRealServer } from '../../support/context.js';
import { fixture, startProgram } from '../../support/processes.js';

describe("under an application's fake timers", () => {
  it('the client and the testing kit go on in real time', async function () {
    needsRealServer(this);
    const program = startProgram(process.execPath, [fixture('fake-timers.js')]);
    assert.deepEqual(
      [await program.exited, program.messages, program.stderr],
      [0, ['holding', 'reconnected', 'closed'], ''],
    );
  });
});
