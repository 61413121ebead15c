import type { History } from '../harness/history.js';
import { Schedule } from '../harness/schedule.js';
import { prepare, runTrial } from '../harness/trial.js';
import { ModelEnsemble } from './ensemble/ensemble.js';
import { sourcesOf } from './faults.js';
import { SimulatedLink } from './network/link.js';
import { programLogOf } from './program-log.js';
import type { Scenario } from './scenario.js';
import { Clock } from './time/clock.js';
import { World } from './time/world.js';
import { type Fleet, SimulatedWorker } from './worker.js';

export interface Simulated {
  readonly history: History;
  readonly ensemble: ModelEnsemble;
}

/** Runs one scenario. It needs `replaceBuiltIns`, and rejects if the run could not be finished. */
export async function simulate(scenario: Scenario): Promise<Simulated> {
  const { plan, meanGapMs, durationMs } = scenario;
  const world = new World(plan.seed);
  const ensemble = new ModelEnsemble(world, scenario.ensemble);
  const connectString = ensemble.connectString + scenario.chroot;
  const linkOf = (machine: number): SimulatedLink =>
    new SimulatedLink(world, ensemble, `192.0.2.${machine}`, scenario.latencyMs);
  let outcome: { history: History } | { error: unknown } | undefined;
  const finish = (result: typeof outcome): void => {
    outcome ??= result;
    world.end();
  };

  async function direct(): Promise<History> {
    const operator = await prepare(plan, connectString);
    const fleet: Fleet = { world, scenario, connectString, workers: [] };
    const { workers } = fleet;
    for (let index = 0; index < plan.workers; index++) {
      workers.push(new SimulatedWorker(index, linkOf(10 + index), fleet));
    }
    const schedule = new Schedule(
      plan,
      meanGapMs,
      sourcesOf(scenario, ensemble, workers, operator),
    );
    const signal = AbortSignal.timeout(durationMs);
    const history = await runTrial({ plan, connectString, ensemble, workers, schedule, signal });
    const { log } = ensemble;
    const addresses = workers.map(({ link }) => link.address);
    return { ...history, expiredAt: log.expiries(), log: programLogOf(log, addresses) };
  }

  // The faults, the operator and the final reading have a process of their own, which never fails.
  const link = linkOf(1);
  const director = world.spawn({
    pid: 1,
    clock: new Clock(world.events),
    connect: (process, port) => link.connect(process, port),
    onWarning: (error) => finish({ error }),
    onCrash: (error) => finish({ error }),
  });
  director.enqueue('io', () => void direct().then((history) => finish({ history })));
  await world.run();
  if (outcome && 'history' in outcome) return { history: outcome.history, ensemble };
  throw outcome?.error;
}
