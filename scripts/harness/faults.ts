import { setTimeout as sleep } from 'node:timers/promises';
import type { LossRule, Operation } from '../../testing/index.js';
import type { Forced } from './history.js';
import { PROGRAMS } from './oracle/encoding.js';
import type { Random } from './random.js';
import type { Link, Server, WorkerHandle } from './targets.js';
import type { Command } from './worker.js';

const OPERATIONS: (Operation | undefined)[] = [
  undefined,
  undefined,
  'create',
  'create',
  'setData',
  'delete',
  'transaction',
  'getData',
  'getChildren',
];
const BYTES_PER_SECOND = [500, 2000, 10_000];

export interface Draw {
  readonly durationMs: number;
  readonly sessionTimeoutMs: number;
  readonly random: Random;
}

/** Resolves once its fault is over, with what it forced, if anything. False if it hit nothing. */
export type Injector<Target> = (target: Target, draw: Draw) => Promise<Forced | boolean | void>;

const obeying =
  (command: Command): Injector<WorkerHandle> =>
  (worker) =>
    worker.command(command);

export const PROCESS_FAULTS: Record<string, Injector<WorkerHandle>> = {
  kill: (worker) => worker.restart(),
  pause: (worker, { durationMs }) => worker.pause(durationMs),
  block: (worker, { durationMs }) => worker.block(durationMs),
  busy: (worker, { durationMs }) => worker.keepBusy(durationMs),
  abort: obeying('abort'),
  resign: obeying('resign'),
  'close recipe': obeying('close recipe'),
  'close layer': obeying('close layer'),
  'close client': obeying('close client'),
};

export const RESTARTING_FAULTS = ['kill', 'close layer', 'close client'];

function untilHealed(begin: (link: Link, draw: Draw) => Promise<void>): Injector<WorkerHandle> {
  return async ({ link }, draw) => {
    await begin(link, draw);
    await sleep(draw.durationMs);
    await link.heal();
  };
}

/** It counts only if some request has set the rule off. */
function losing(
  arm: (link: Link, rule: LossRule) => Promise<void>,
  operations = OPERATIONS,
): Injector<WorkerHandle> {
  const inject = untilHealed((link, { random }) =>
    arm(link, { operation: random.pick(operations), thenRefuse: random.oneIn(3) }),
  );
  return async (worker, draw) => {
    const { losses } = await worker.link.stats();
    await inject(worker, draw);
    return (await worker.link.stats()).losses > losses;
  };
}

export const LINK_FAULTS: Record<string, Injector<WorkerHandle>> = {
  cut: ({ link }) => link.cut(),
  refuse: untilHealed((link) => link.refuse()),
  silence: untilHealed((link) => link.silence()),
  delay: untilHealed((link, { sessionTimeoutMs }) => link.delay(sessionTimeoutMs / 20)),
  throttle: untilHealed((link, { random }) => link.throttle(random.pick(BYTES_PER_SECOND))),
  expire: async ({ link }) => ({ expired: await link.expireSession() }),
  'lose reply': losing((link, rule) => link.loseReply(rule)),
  'lose request': losing((link, rule) => link.loseRequest(rule)),
  'hold request': losing((link, rule) => link.holdRequest(rule)),
};

/** A program is over in a moment, so few of the usual faults hit one of its writes. These wait for one. */
export const PROGRAM_FAULTS: Record<string, Injector<WorkerHandle>> = {
  'lose reply': losing(
    (link, rule) => link.loseReply({ ...rule, path: PROGRAMS }),
    [undefined, 'create', 'setData', 'delete', 'delete', 'setAcl', 'transaction'],
  ),
};

/** Long enough for the others to elect a leader and expire a session. */
const outlastElection = ({ durationMs, sessionTimeoutMs }: Draw): Promise<void> =>
  sleep(durationMs + 1.5 * sessionTimeoutMs);

/** The ensemble's `heal` ends each of these. */
export const SERVER_FAULTS: Record<string, Injector<Server>> = {
  async strand(server, draw) {
    await server.strand();
    await outlastElection(draw);
  },
  async 'kill server'(server, draw) {
    await server.kill();
    await outlastElection(draw);
    // On a busy machine, `heal` would take a slow start for a stuck ensemble, and kill the leader.
    await server.start().catch(() => {});
  },
  async 'cut off'(server, draw) {
    await server.cutOff();
    await outlastElection(draw);
  },
};
