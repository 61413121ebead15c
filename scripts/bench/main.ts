// Prints the tables of docs/internals/performance.md. Its progress goes to standard error.
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { ClusterState, Snowflake, StormClusterState } from '../../index.js';
import { checkInteger } from '../../lib/support/checks.js';
import { startZooKeeper } from '../../testing/index.js';
import { hasCurator, hasKazoo, PEER_PACKAGES } from '../support/peers.js';
import { ensureInstalledServer, installPackages } from '../support/system-packages.js';
import { compareApi } from './api.js';
import { nodeClient } from './clients.js';
import { compare } from './compare.js';
import { startIdling } from './idle-cost.js';
import { rowsOf } from './rows.js';
import { medians } from './sampling.js';
import { scale } from './scale.js';
import { JVM_OPTIONS, type Setting } from './setting.js';
import { compareStartUp } from './start-up.js';
import { withCommas } from './table.js';
import type { Figures } from './work.js';

const BUDGET_PER_ROUND_MS = 500;
const IDS_PER_SECOND = 4_096_000;

const { values } = parseArgs({
  options: {
    rounds: { type: 'string', default: '5' },
    only: { type: 'string', multiple: true, default: [''] },
    smoke: { type: 'boolean' },
  },
});
const count = checkInteger('--rounds', Number(values.rounds), 1);
const isWanted = (label: string): boolean => values.only.some((text) => label.includes(text));

async function printIdRate({ state, rounds }: Setting): Promise<void> {
  await using storm = await StormClusterState.open(state);
  const snowflake = new Snowflake(await storm.machineId('bench'));
  const perSecond = (): Promise<Figures> => {
    const startedAt = performance.now();
    for (let n = 0; n < IDS_PER_SECOND; n++) snowflake.next();
    const rate = (IDS_PER_SECOND * 1000) / (performance.now() - startedAt);
    return state.sync().then(() => [rate]);
  };
  const [[rate = NaN] = []] = await medians([perSecond], { ...rounds, warmUps: 1 });
  const share = (rate / IDS_PER_SECOND).toFixed(3);
  console.log(
    `\n\`Snowflake.next()\` gives ${withCommas(rate)} ids a second, ${share} of the default layout's limit.`,
  );
}

if (!(hasCurator() && hasKazoo()) && !installPackages(PEER_PACKAGES)) {
  console.error(`The benchmark needs Debian's ${PEER_PACKAGES.join(', ')}.`);
  process.exit(1);
}
ensureInstalledServer();
await using zk = await startZooKeeper({ jvmOptions: JVM_OPTIONS });
await using state = await ClusterState.connect(zk.connectString);
const setting: Setting = {
  zk,
  state,
  ours: nodeClient('wire'),
  ...(values.smoke
    ? { rounds: { count: 1, warmUps: 0, budgetMs: 0 }, shrink: 20 }
    : { rounds: { count, warmUps: 3, budgetMs: count * BUDGET_PER_ROUND_MS }, shrink: 1 }),
};

console.log(
  `ZooKeeper ${zk.version}, Node ${process.version}, ${process.platform} ${process.arch}, ` +
    `${availableParallelism()} cores. Medians of up to ${setting.rounds.count}.`,
);
try {
  const printIdleCost = isWanted('idle') ? await startIdling(setting) : undefined;
  const rows = rowsOf(setting.shrink).filter(({ label }) => isWanted(label));
  if (rows.length > 0) await compare(setting, rows);
  await compareApi(setting, isWanted);
  if (isWanted('scale')) await scale(setting);
  await printIdleCost?.();
  if (isWanted('start-up')) await compareStartUp(setting);
  if (isWanted('snowflake')) await printIdRate(setting);
} finally {
  setting.ours.close();
}
console.error(`It took ${Math.round(process.uptime())} s.`);
