import assert from 'node:assert/strict';
import { compileFunction } from 'node:vm';
import { type ClusterState, type Hold, iterate, NoNodeError } from '../../../index.js';
import { codeBlocks } from '../../docs-check/pages.js';

const PAGE = 'docs/guides/own-lock.md';

type Acquire = (state: ClusterState, directory: string, signal?: AbortSignal) => Promise<Hold>;

/** The lock that the manual builds on `state.hold`, taken from its page so that the two cannot differ. */
export function loadOwnLock(): Acquire {
  const [program = ''] = codeBlocks(PAGE, 'js');
  const functions = program.match(/^async function (acquire|waitForTurn)\(.*?^\}/gms) ?? [];
  assert.equal(functions.length, 2, `${PAGE} must define acquire and waitForTurn`);
  const body = `${functions.join('\n')}\nreturn acquire;`;
  const link = compileFunction(body, ['iterate', 'NoNodeError'], { filename: PAGE });
  return (link as (...imports: unknown[]) => Acquire)(iterate, NoNodeError);
}
