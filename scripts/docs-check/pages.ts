import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const read = (page: string): string => readFileSync(page, 'utf8');

export function pagesUnder(folder: string): string[] {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.md'))
    .map((name) => join(folder, name));
}

export function codeBlocks(page: string, language: string): string[] {
  const blocks = read(page).matchAll(/^```(\w+)\n(.*?)^```/gms);
  return [...blocks].filter(([, written]) => written === language).map(([, , code = '']) => code);
}

/** As GitHub derives them from the headings. It numbers the repeats of a heading, from 1. */
function anchorsOf(page: string): string[] {
  const anchors = [...read(page).matchAll(/^#+ (.*)$/gm)].map(([, heading = '']) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
  return anchors.map((anchor, index) => {
    const repeats = anchors.slice(0, index).filter((earlier) => earlier === anchor).length;
    return repeats === 0 ? anchor : `${anchor}-${repeats}`;
  });
}

export function checkLinks(page: string): void {
  for (const [, link = ''] of read(page).matchAll(/\]\((?!\w+:)([^)]+)\)/g)) {
    const [file, anchor] = link.split('#');
    const target = file ? join(dirname(page), file) : page;
    const isThere = existsSync(target) && (!anchor || anchorsOf(target).includes(anchor));
    assert.ok(isThere, `${page} links to the missing ${link}`);
  }
}
