import {
  type ClusterState,
  InvalidDataError,
  InvalidOptionError,
  NoAuthError,
} from '../../lib/index.js';
import { childPath, type EarlyReader, ignoring, quote } from '../../lib/support/index.js';
import { afterLostReplies } from '../support/outages.js';

/**
 * The version of the stored format. It covers the escaping of names, the `@` subtrees and their
 * records. See docs/internals/stored-formats.md.
 */
const FORMAT = '1';

/** Every Apache Storm daemon creates these folders under its root when it starts. */
const STORM_SIGNATURE = ['assignments', 'storms', 'supervisors', 'workerbeats'];
const STORM_FOLDERS = [
  ...STORM_SIGNATURE,
  ...[
    'backpressure',
    'blobstore',
    'credentials',
    'errors',
    'leader-lock',
    'logconfigs',
    'nimbuses',
  ],
];

/**
 * Checks the format version in `<root>/@format`, and returns whether there is one. Records are plain
 * JSON with no version of their own, so the version is stored once, beside them.
 */
export async function checkFormat(reader: EarlyReader, root: string): Promise<boolean> {
  const path = markerPath(root);
  // `NoAuthError` is ignored, because a client may have access to only some collections.
  const stored = (await reader.getData(path).catch(ignoring(NoAuthError)))?.toString();
  if (!stored) {
    await refuseStormRoot(reader, root);
    return false;
  }
  if (stored === FORMAT) return true;
  throw new InvalidDataError(
    `${root} has format ${quote(stored)}, and this release reads ${FORMAT}`,
    { path },
  );
}

/** Stores the format version, unless this client may only read. */
export async function markFormat(state: ClusterState, root: string): Promise<void> {
  await afterLostReplies(() => state.setData(markerPath(root), FORMAT)).catch(
    ignoring(NoAuthError),
  );
}

function markerPath(root: string): string {
  return childPath(root, '@format');
}

/**
 * Throws if `root` is the root of a real Storm cluster, or lies in one of its folders. Storm reads
 * those folders as Thrift, and Nimbus exits when it finds a node with anything else.
 */
async function refuseStormRoot(reader: EarlyReader, root: string): Promise<void> {
  const names = root.split('/');
  const above = names.flatMap((name, depth) =>
    STORM_FOLDERS.includes(name) ? [names.slice(0, depth).join('/') || '/'] : [],
  );
  for (const suspect of [root, ...above]) {
    // Unlike a listing, `exists` also works under the ACLs of a secured Storm.
    const has = (name: string): Promise<boolean> => reader.exists(childPath(suspect, name));
    if (!(await Promise.all(STORM_SIGNATURE.map(has))).every(Boolean)) continue;
    throw new InvalidOptionError(
      `${suspect} holds the state of an Apache Storm cluster, whose Nimbus would exit on this ` +
        `layer's JSON. Choose another root than ${root}.`,
      { path: root },
    );
  }
}
