// An export is JSON Lines: a header, a line for each node, and an end mark that shows it is whole.
import { isUtf8 } from 'node:buffer';
import * as v from 'valibot';
import type { AclEntry } from '../../lib/index.js';
import { asError, normalizePath } from '../../lib/support/index.js';
import { fromLetters, lacksHash, withLetters } from '../acl-text.js';
import { dataAsJson } from '../output.js';

const FORMAT = 'zk-cluster-state-export';
const VERSION = 1;

export const HEADER = JSON.stringify({ format: FORMAT, version: VERSION });
export const END = JSON.stringify({ end: true });

export interface Exported {
  /** From the root of the export, which is `/`. */
  readonly path: string;
  /** `undefined` if an ACL hid the node, and with it all below. */
  readonly data: Buffer | undefined;
  readonly acl?: readonly AclEntry[];
}

const Header = v.object({ format: v.literal(FORMAT), version: v.number() });
const End = v.strictObject({ end: v.literal(true) });
const Hidden = v.strictObject({ path: v.string(), unreadable: v.literal(true) });
const Entry = v.pipe(
  v.strictObject({
    scheme: v.pipe(v.string(), v.nonEmpty()),
    id: v.string(),
    permissions: v.pipe(v.string(), v.regex(/^[cdrwa]*$/)),
  }),
  v.check((entry) => !lacksHash(entry), 'a digest needs user:hash'),
);
const Node = v.strictObject({
  path: v.string(),
  data: v.string(),
  encoding: v.optional(v.picklist(['utf8', 'base64']), 'utf8'),
  acl: v.optional(v.pipe(v.array(Entry), v.nonEmpty())),
});

export function formatNode({ path, data, acl }: Exported): string {
  if (!data) return JSON.stringify({ path, unreadable: true });
  return JSON.stringify({ path, ...dataAsJson(data), acl: acl?.map(withLetters) });
}

/** Checks all of it. An error names the line. */
export function parseExport(input: Buffer): Exported[] {
  if (!isUtf8(input)) throw new Error('The input is not UTF-8: save it in that encoding');
  const nodes = new Map<string, Exported>();
  let part = 'header' as 'header' | 'nodes' | 'end';
  const take = (record: unknown): void => {
    if (part === 'end') throw new Error('it comes after the end mark');
    if (part === 'header') {
      checkHeader(record);
      part = 'nodes';
    } else if (v.is(End, record)) part = 'end';
    else {
      const node = parseNode(record);
      if (nodes.has(node.path)) throw new Error(`an earlier line has the path ${node.path} too`);
      nodes.set(node.path, node);
    }
  };
  for (const [index, line] of new TextDecoder()
    .decode(input)
    .split(/\r\n?|\n/)
    .entries()) {
    try {
      if (line.trim()) take(JSON.parse(line.trim()));
    } catch (cause) {
      throw new Error(`Line ${index + 1} of the input: ${describe(cause)}`, { cause });
    }
  }
  if (part === 'header') throw new Error('The input is empty: give it what export printed');
  if (part !== 'end') throw new Error(`The input is cut short: its last line must be ${END}`);
  if (nodes.size === 0) throw new Error('The input has no nodes');
  return [...nodes.values()];
}

function checkHeader(record: unknown): void {
  if (!v.is(Header, record)) throw new Error(`an export starts with ${HEADER}`);
  if (record.version === VERSION) return;
  const { version } = record;
  throw new Error(`it has version ${version} of the format, and this release reads ${VERSION}`);
}

function parseNode(record: unknown): Exported {
  if (v.is(Hidden, record)) return { path: normalizePath(record.path), data: undefined };
  const { path, data: text, encoding, acl } = v.parse(Node, record);
  const data = Buffer.from(text, encoding);
  // `Buffer.from` skips or replaces what it cannot convert.
  if (data.toString(encoding) !== text) throw new Error(`its data is not valid ${encoding}`);
  return { path: normalizePath(path), data, acl: acl?.map(fromLetters) };
}

function describe(error: unknown): string {
  if (error instanceof SyntaxError)
    return `it is not one JSON object, as each line must be (${error.message})`;
  if (!v.isValiError(error)) return asError(error).message;
  const [issue] = error.issues;
  const field = v.getDotPath(issue);
  if (!field) return 'it is not a JSON object';
  if (issue.expected === 'never') return `the field ${field} is unknown`;
  return issue.input === undefined ? `the field ${field} is missing` : `${field}: ${issue.message}`;
}
