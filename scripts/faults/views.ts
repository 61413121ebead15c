import type { ClusterState } from '../../index.js';
import { childPath } from '../../lib/paths.js';
import type { Ending, FinalReport, View } from './history.js';

/** A view that watches keep up to date. */
export function watchView(state: ClusterState, trouble: (problem: unknown) => void): View {
  const view: View = { setting: undefined, members: [], tree: {} };
  const ends = { error: trouble, complete: () => trouble('a watch has ended') };
  state.watchData('/setting').subscribe({
    ...ends,
    next: (data) => {
      const before = view.setting;
      view.setting = data?.toString();
      if (before && !(Number(view.setting) > Number(before)))
        trouble(`a watch went from ${before} to ${view.setting}`);
    },
  });
  state.watchChildren('/members').subscribe({ ...ends, next: (names) => (view.members = names) });
  state.watchTree('/tree').subscribe({
    ...ends,
    next: (event) => {
      if (event.type === 'removed') delete view.tree[event.path];
      else if (event.type !== 'synced') view.tree[event.path] = event.data.toString();
    },
  });
  return view;
}

/** Reads the whole of the server's side. */
export async function readEnding(state: ClusterState, workers: FinalReport[]): Promise<Ending> {
  const server: View = { setting: undefined, members: [], tree: {} };
  const ending: Ending = { workers, server, ephemerals: [], updateTags: [] };
  async function visit(path: string): Promise<void> {
    const [node, names] = await Promise.all([state.getNode(path), state.getChildren(path)]);
    if (!node) return;
    const data = node.data.toString();
    const owner = `0x${node.stat.ephemeralOwner.toString(16)}`;
    if (owner !== '0x0') ending.ephemerals.push({ path, owner, data });
    if (path === '/setting') server.setting = data;
    if (path === '/members') server.members = names;
    if (path.startsWith('/tree')) server.tree[path] = data;
    if (path.startsWith('/updates/')) ending.updateTags.push(...data.split(' ').filter(Boolean));
    await Promise.all(names.map((name) => visit(childPath(path, name))));
  }
  await state.sync();
  await visit('/');
  return ending;
}
