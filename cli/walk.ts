import { type ClusterState, NoAuthError } from '../lib/index.js';
import { childPath, ignoring, mapInBulk } from '../lib/support/index.js';

export interface Branch {
  readonly path: string;
  children: Branch[];
  /** An ACL hides its children. */
  isUnreadable: boolean;
}

/** Lists a subtree, and returns it level by level. The first level is the root alone. */
export async function walk(
  state: ClusterState,
  root: string,
  maxDepth = Infinity,
): Promise<Branch[][]> {
  const branchAt = (path: string): Branch => ({ path, children: [], isUnreadable: false });
  const levels: Branch[][] = [];
  for (let level = [branchAt(root)]; level.length > 0;) {
    if (levels.push(level) > maxDepth) break;
    await mapInBulk(level, async (branch) => {
      const names = await state.getChildren(branch.path).catch(ignoring(NoAuthError));
      branch.isUnreadable = !names;
      branch.children = (names ?? []).map((name) => branchAt(childPath(branch.path, name)));
    });
    level = level.flatMap(({ children }) => children);
  }
  return levels;
}
