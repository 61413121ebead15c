import { Refused } from './protocol.js';

export const ROOT = '/';

const NAMES = /^(\/(?!\.\.?(\/|$))[^/]+)+$/;
const FORBIDDEN_CHARACTERS = /[^ -~\u00a0-\ud7ff\uf900-\uffef]/;

export function checkPath(path: string): void {
  if (path === ROOT) return;
  if (!NAMES.test(path) || FORBIDDEN_CHARACTERS.test(path)) throw Refused.badArguments;
}

export function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf('/'))) || ROOT;
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}
