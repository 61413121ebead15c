// What the rules ask of a recorded call.
import type { EntryOf } from '../history.js';
import type { Answer, ApiCall, Change } from './model.js';
import { ABORTED } from './perform.js';

export type Made = EntryOf<'call'>;

export const PROGRAM_RULES = [
  'call order',
  'once',
  'result',
  'read',
  'dropped write',
  'gave up',
] as const;

export interface Finding {
  rule: (typeof PROGRAM_RULES)[number];
  /** The call at fault. */
  made: Made;
  /** It continues a sentence that starts with the call. */
  problem: string;
}

const UNKNOWN = ['OutcomeUnknownError', ABORTED];
const UNSERVED = [...UNKNOWN, 'ConnectionError', 'ClosedError'];

/** Whether its answer is a result or a refusal, either of which the model must bear out. */
export function isServed(made: Made): made is Made & { answer: Answer; to: number } {
  return made.answer !== undefined && !UNSERVED.includes(made.answer.error ?? '');
}

export function hasResolved({ answer }: Made): boolean {
  return answer !== undefined && answer.error === undefined;
}

/** A call has no answer if its process was killed. */
export function mayBeApplied({ answer }: Made): boolean {
  return answer?.error === undefined || UNKNOWN.includes(answer.error);
}

/** The call, or the operations of a transaction. */
export function partsOf(call: ApiCall): ApiCall[] {
  return call.type === 'transaction' ? call.operations : [call];
}

/** The data or ACL that only one call writes. A delete and a missing parent have none. */
export function tagOf(part: ApiCall | Change): string | undefined {
  return ('data' in part && part.data) || ('acl' in part && part.acl) || undefined;
}

/** An absent field equals an undefined one, as a real worker's history is JSON. */
export function isSameAnswer(a: Answer, b: Answer): boolean {
  const text = ({ value, error, path, index }: Answer): string =>
    JSON.stringify({ value, error, path, index });
  return text(a) === text(b);
}
