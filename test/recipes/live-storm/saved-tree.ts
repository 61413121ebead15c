import { readFileSync } from 'node:fs';

/** Nimbus's report, and then a line for each node. test/systems/storm/save-tree.ts makes it. */
export const SAVED_TREE = 'test/fixtures/stored-by-storm-2.8.3.jsonl';

export function readSavedTree() {
  const lines = readFileSync(SAVED_TREE, 'utf8').trimEnd().split('\n');
  const [report, ...nodes] = lines.map((line) => JSON.parse(line));
  return {
    nodes: nodes.map(([path, mode, data]) => ({ path, mode, data: Buffer.from(data, 'base64') })),
    report,
    /** The id of the topology with this name. */
    idOf: (name: string) => Object.keys(report.topologies).find((id) => id.startsWith(`${name}-`)),
  };
}

/** Puts it under `/storm`. Its ephemeral nodes then belong to this client. */
export async function restoreSavedTree(state, convert = (data: Buffer) => data) {
  const { nodes } = readSavedTree();
  await Promise.all(
    nodes.map(({ path, mode, data }) => state.create(path, convert(data), { mode })),
  );
}
