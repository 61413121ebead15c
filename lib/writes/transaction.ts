import type { Client } from '../client.js';
import { ClusterStateError, NodeExistsError, NoNodeError } from '../errors.js';
import type { KeepOptions } from '../kept/kept-node.js';
import type { KeptNodes } from '../kept/kept-nodes.js';
import { onSessionOf } from '../kept/own-node.js';
import type { Stat } from '../protocol/node.js';
import type { Created, Results, Step } from '../protocol/operations.js';
import { parentPath } from '../protocol/paths.js';
import type { Call } from '../session/call.js';
import { checkTransactionSize, commitAll, withIndex, writeWithinBudget } from './commit.js';
import { settleLostWrite } from './lost-write.js';
import { directory, findMissing } from './parents.js';
import { explainRefusal } from './sequence-overflow.js';

/** A create with `keep` starts keeping its ephemeral node. */
export type TransactionStep = Step & { readonly keep?: KeepOptions };

interface Planned {
  readonly step: Step;
  /** The caller's step that this is, or that this missing parent is for. */
  readonly index: number;
  readonly isParent: boolean;
}

/** Applies all the steps or none, with their missing parents. Enqueue it on all their paths. */
export async function commitTransaction(
  client: Client,
  kept: KeptNodes,
  call: Call,
  steps: readonly TransactionStep[],
): Promise<Results['multi']> {
  for (const { type, path } of steps) if (type !== 'check') kept.refuseFence(call, path);
  let missing: ReadonlySet<string> = new Set();
  for (;;) {
    const plan = withParents(client, steps, missing);
    const sent = plan.map(({ step }) => step);
    checkTransactionSize(client, [...(call.plan.checks ?? []), ...sent], call.path);
    const send = (): Promise<Results['multi']> =>
      writeWithinBudget(call, async (connection, lost) => {
        const settled = lost && (await settleLostWrite(call, connection, steps, lost));
        if (settled) return settled;
        return (await commitAll(call, connection, sent)).filter((_, at) => !plan[at]?.isParent);
      });
    let owner;
    for (const { path } of steps) {
      const found = kept.get(path) && (await kept.ensure(call, path));
      owner ??= found;
    }
    try {
      const results = await (owner ? onSessionOf(owner, call, send) : send());
      if (!results) continue;
      steps.forEach((step, index) => recordInKeptNodes(kept, step, results[index]));
      return results;
    } catch (error) {
      const culprit = error instanceof ClusterStateError ? plan[error.index ?? -1] : undefined;
      if (!culprit) throw error;
      const hasLostKeptNode =
        error instanceof NoNodeError && isKeptUpTo(kept, steps, culprit.index);
      if (hasLostKeptNode && culprit.step.type !== 'create') continue;
      const hasWrongParents =
        error instanceof NoNodeError
          ? culprit.step.type === 'create'
          : error instanceof NodeExistsError && culprit.isParent;
      if (!hasWrongParents)
        throw await explainRefusal(call, culprit.step, withIndex(error, culprit.index));
      const creates = steps.filter(({ type }) => type === 'create');
      missing = await findMissing(
        client,
        call,
        creates.map(({ path }) => parentPath(path)),
      );
    }
  }
}

/** Whether the step's path is kept, and no earlier step has deleted it. */
function isKeptUpTo(kept: KeptNodes, steps: readonly Step[], index: number): boolean {
  const { path } = steps[index] as Step;
  const isDeleted = steps
    .slice(0, index)
    .some((step) => step.type === 'delete' && step.path === path);
  return !isDeleted && kept.get(path) !== undefined;
}

/** Puts before each create those of its parents that do not exist at that point. */
function withParents(
  client: Client,
  steps: readonly TransactionStep[],
  missingAtStart: ReadonlySet<string>,
): Planned[] {
  const missing = new Set(missingAtStart);
  const plan: Planned[] = [];
  const addParents = (path: string, index: number, isContainer?: boolean): void => {
    const parent = parentPath(path);
    if (!missing.delete(parent)) return;
    addParents(parent, index);
    plan.push({ step: directory(client, parent, isContainer), index, isParent: true });
  };
  steps.forEach((step, index) => {
    if (step.type === 'create') addParents(step.path, index, step.keep?.containerParent);
    if (step.type === 'create' && !step.sequential) missing.delete(step.path);
    if (step.type === 'delete') missing.add(step.path);
    plan.push({ step, index, isParent: false });
  });
  return plan;
}

function recordInKeptNodes(kept: KeptNodes, step: TransactionStep, result: unknown): void {
  if (step.type === 'delete') kept.forget(step.path, false);
  if (step.type === 'setData') kept.get(step.path)?.remember(step.data, { stat: result as Stat });
  if (step.type === 'create' && step.keep) {
    kept.adopt(step.path, step.keep, step.data, result as Created).acl = step.acl;
  }
}
