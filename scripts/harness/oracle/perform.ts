import {
  ClosedError,
  type ClusterState,
  ClusterStateError,
  type Stat,
  type WaitOptions,
} from '../../../index.js';
import { GivenUp } from '../errors.js';
import {
  decodeAcl,
  decodeData,
  decodePath,
  encodeAcl,
  encodeData,
  encodePath,
} from './encoding.js';
import type { Answer, Operation } from './model.js';
import type { Step } from './program.js';

/** The `error` of a call that its signal has ended. */
export const ABORTED = 'aborted';

export interface Performed {
  answer: Answer;
  /** It failed because of `close`, though it may have been applied. */
  wasClosed?: boolean;
}

/** Makes the step's call in this very turn, and gives its answer in the model's terms. */
export async function perform(
  state: ClusterState,
  program: string,
  step: Step,
  wait: WaitOptions,
): Promise<Performed> {
  try {
    return { answer: { value: await call(state, program, step, wait) } };
  } catch (error) {
    if (error instanceof GivenUp) return { answer: { error: ABORTED } };
    if (!(error instanceof ClusterStateError)) throw error;
    const answer = { error: error.name, path: modelPath(error.path), index: error.index };
    const wasClosed = [error, error.cause].some((each) => each instanceof ClosedError);
    return { answer, ...(wasClosed && { wasClosed }) };
  }
}

async function call(
  state: ClusterState,
  program: string,
  { call, isLarge }: Step,
  wait: WaitOptions,
): Promise<unknown> {
  if (call.type === 'close') return state.close();
  if (call.type === 'sync') return state.sync('/', wait);
  if (call.type === 'transaction') {
    const operations = call.operations.map((operation) => {
      const path = encodePath(program, operation.path);
      if (operation.type !== 'create') return { ...operation, path };
      return { ...operation, path, acl: aclOf(operation) };
    });
    const results = (await state.transaction(operations, wait)) as { path?: string; stat?: Stat }[];
    return results.map(({ path, stat }) => (stat ? written(stat) : (modelPath(path) ?? null)));
  }
  const path = encodePath(program, call.path);
  const options = { ...wait, version: 'version' in call ? call.version : undefined };
  switch (call.type) {
    case 'create': {
      const kind = { ...wait, sequential: call.sequential, acl: aclOf(call) };
      return modelPath(await state.create(path, encodeData(call.data, isLarge), kind));
    }
    case 'setData':
      return written(await state.setData(path, encodeData(call.data, isLarge), options));
    case 'delete':
      return state.deleteNode(path, options);
    case 'setAcl':
      return state.setAcl(path, encodeAcl(call.acl), options);
    case 'getData': {
      const data = await state.getData(path, wait);
      return data && decodeData(data);
    }
    case 'getNode': {
      const node = await state.getNode(path, wait);
      return node && { data: decodeData(node.data), ...written(node.stat) };
    }
    case 'getAcl': {
      const node = await state.getAcl(path, wait);
      return node && { acl: decodeAcl(node.acl), aversion: node.stat.aversion };
    }
    case 'mkdirs':
    case 'getChildren':
    case 'exists':
      return state[call.type](path, wait);
  }
}

function aclOf({ acl }: Operation & { type: 'create' }): ReturnType<typeof encodeAcl> | undefined {
  return acl === undefined ? undefined : encodeAcl(acl);
}

function modelPath(stored: string | undefined): string | undefined {
  return stored && (decodePath(stored)?.path ?? stored);
}

function written({ version, mzxid }: Stat): { version: number; mzxid: string } {
  return { version, mzxid: String(mzxid) };
}
