import * as zlib from 'node:zlib';

/**
 * The only tests that may be skipped where `TEST_FORBID_SKIPS` is set, as it is in CI. Each entry
 * has a pattern for the full title, and holds only while its reason does.
 */
const ALLOWED_SKIPS = [
  {
    title: /\bzstd\b/,
    // Node has had zstd since 22.15.
    applies: !('zstdCompressSync' in zlib),
  },
  {
    title: /native driver|the two drivers/,
    // The package `zookeeper` does not compile for Node 26.
    applies: parseInt(process.versions.node) >= 26,
  },
];

export function isAllowedSkip(fullTitle: string) {
  return ALLOWED_SKIPS.some(({ title, applies }) => applies && title.test(fullTitle));
}
