import type { Collection, StormClusterState, Transaction, WaitOptions } from '../../../index.js';
import { TOTAL_CENTS } from '../history.js';
import type { Workload } from '../workload.js';
import type { WorkloadKind } from './kind.js';

const ACCOUNTS = ['a', 'b', 'c', 'd'];

export const transfers: WorkloadKind = {
  start: transferCents,
  needsTransactions: true,
  demands: ['an applied transfer', 'a reading of the total'],
};

/** Cents by account. An empty account is deleted, so transactions also depend on absent records. */
export function accountsOf(storm: StormClusterState): Collection<number> {
  return storm.collection<number>('accounts');
}

/** How often each transfer was applied, by its tag. */
export function receiptsOf(storm: StormClusterState): Collection<number> {
  return storm.collection<number>('receipts');
}

function transferCents(workload: Workload): void {
  const { storm, random, recorder } = workload;
  const [accounts, receipts] = [accountsOf(storm), receiptsOf(storm)];

  async function add(tx: Transaction, id: string, cents: number): Promise<void> {
    const balance = ((await tx.get(accounts, id)) ?? 0) + cents;
    if (balance === 0) tx.delete(accounts, id);
    else tx.set(accounts, id, balance);
  }

  function transfer(tag: string, wait: WaitOptions): Promise<void> {
    const to = random.pick(ACCOUNTS);
    const from = random.pick(ACCOUNTS.filter((id) => id !== to));
    const most = random.between(1, TOTAL_CENTS / 2);
    return storm.transaction(async (tx) => {
      const cents = Math.min(most, (await tx.get(accounts, from)) ?? 0);
      await Promise.all([add(tx, from, -cents), add(tx, to, cents)]);
      tx.set(receipts, tag, ((await tx.get(receipts, tag)) ?? 0) + 1);
    }, wait);
  }

  /** Slowly, so that transfers come between. */
  async function sum(tx: Transaction): Promise<number> {
    let cents = 0;
    for (const id of ACCOUNTS) {
      await workload.rest(workload.someMs(0, 50));
      cents += (await tx.get(accounts, id)) ?? 0;
    }
    return cents;
  }

  workload.repeat(300, () => workload.write('transfer', transfer));
  workload.repeat(500, async () =>
    recorder.write({ type: 'audit', cents: await storm.transaction(sum) }),
  );
}
