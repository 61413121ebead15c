import { asError } from '../lib/support/index.js';

const decoder = new TextDecoder();

export const isBlank = (data: Buffer): boolean => decoder.decode(data).trim() === '';

function parseJson(data: Buffer): unknown {
  try {
    return JSON.parse(decoder.decode(data));
  } catch (error) {
    return asError(error);
  }
}

/** Why the data is no JSON object or array, or `undefined` if it is one. */
export function findJsonFault(data: Buffer): string | undefined {
  const value = parseJson(data);
  if (value instanceof Error) return `is not JSON (${value.message})`;
  return typeof value === 'object' && value ? undefined : 'is no JSON object or array';
}

/** Describes a write that looks like a failed pipeline, an unset variable or a slip in an editor. */
export function findLikelyMistake(path: string, old: Buffer, data: Buffer): string | undefined {
  if (isBlank(data) && !isBlank(old)) return `${path} has data, and the new data is empty`;
  if (typeof parseJson(old) === 'string' && parseJson(data) instanceof Error) {
    return `${path} holds a JSON string, and the new data lacks its quotes, as in '"text"'`;
  }
  const fault = findJsonFault(old) ? undefined : findJsonFault(data);
  return fault && `${path} holds JSON, and the new data ${fault}`;
}

export function refuseLikelyMistake(path: string, old: Buffer, data: Buffer): void {
  const mistake = findLikelyMistake(path, old, data);
  if (mistake) throw new Error(`${mistake}: pass --force to write it`);
}
