import { isUtf8 } from 'node:buffer';
import { NoNodeError } from '../lib/index.js';
import { asError } from '../lib/support/index.js';

/** What a terminal obeys instead of showing: C0, DEL, C1, bidi controls and Unicode's line breaks. */
const CONTROLS = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;
const SHORT_ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

const hex = (character: string, digits: number): string =>
  character.charCodeAt(0).toString(16).padStart(digits, '0');
const escape = (control: string): string => SHORT_ESCAPES[control] ?? `\\u${hex(control, 4)}`;
const printable = (text: string): string => text.replace(CONTROLS, escape);

/** Every line for people goes through here or through `note`, and so has no control character. */
export function print(line: string): void {
  process.stdout.write(`${printable(line)}\n`);
}

export function note(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

export function complain(error: unknown): void {
  note(`zk-cluster-state: ${describeError(error)}`);
}

/** The library's messages name its options, such as `tls.ca`, which are flags here. */
export function describeError(error: unknown): string {
  return asError(error).message.replace(
    /`(tls(?:\.\w+)?)`/g,
    (_, option: string) => `--${option.replace('.', '-')}`,
  );
}

export function noNode(path: string): NoNodeError {
  return new NoNodeError(`There is no node ${path}`, { path });
}

/** One line. A bigint becomes a string, and `undefined` becomes null. */
export function printJson(value: unknown): void {
  // The escapes that `print` adds are JSON's own.
  print(
    JSON.stringify(value, (_, each: unknown) =>
      typeof each === 'bigint' ? String(each) : (each ?? null),
    ),
  );
}

type Cell = string | number | bigint | undefined;

/** Put free text last, as the padding takes no account of wide characters. */
export function printTable(heading: string[], rows: Cell[][]): void {
  const lines = [heading, ...rows].map((row) => row.map((cell) => printable(String(cell ?? '-'))));
  const widths = heading.map((_, column) =>
    lines.reduce((widest, cells) => Math.max(widest, cells[column]?.length ?? 0), 0),
  );
  const pad = (cell: string, column: number): string =>
    column === heading.length - 1 ? cell : cell.padEnd(widths[column] ?? 0);
  for (const cells of lines) print(cells.map(pad).join('  '));
}

/** Data that is not UTF-8 shows every byte outside printable ASCII as `\xNN`. */
export function dataAsText(data: Buffer): string {
  if (isUtf8(data)) return data.toString();
  return data.toString('latin1').replace(/[^ -~]/g, (byte) => `\\x${hex(byte, 2)}`);
}

export function dataAsJson(data: Buffer): { data: string; encoding: 'utf8' | 'base64' } {
  const encoding = isUtf8(data) ? 'utf8' : 'base64';
  return { data: data.toString(encoding), encoding };
}

/** In UTC, to the second. A time that no date can hold is shown as its number. */
export function formatTime(ms: number | undefined): string | undefined {
  if (ms === undefined) return undefined;
  return (new Date(ms).toJSON() as string | null)?.replace(/\.\d+/, '') ?? String(ms);
}
