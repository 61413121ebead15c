import { extendedWrites } from '../../lib/for-recipes.js';
import { type Acl, type ClusterState, NULL_DATA, type Stat, type ZNode } from '../../lib/index.js';
import { isWithin, mapInBulk, NO_DATA, parentPath } from '../../lib/support/index.js';
import { showProgress } from '../progress.js';
import { scan } from '../scan.js';
import { exposes, InheritedAcls, isSameAcl } from './acls.js';
import type { Exported } from './format.js';
import { type LiveRecipe, LiveWork } from './live-work.js';

/** Each `version` is the one that was compared, so that no write of another client is lost. */
export type Change =
  | { type: 'create'; path: string; data: Buffer; acl: Acl; isAclFromInput?: boolean }
  | { type: 'setData'; path: string; data: Buffer; old: Buffer; version: number }
  | { type: 'delete'; path: string; old: Buffer; version: number }
  | { type: 'setAcl'; path: string; acl: Acl; old: Acl; version: number }
  | { type: 'raiseCounter'; path: string; steps: number; to: number };

export interface Plan {
  /** Writes with parents first, and then deletions with children first. */
  readonly changes: Change[];
  /** The nodes of the input, by their paths in the target. */
  readonly wanted: ReadonlyMap<string, Exported>;
  /** The nodes of the input, and their parents, that exist already and are not live work. */
  readonly existing: ReadonlyMap<string, Stat>;
  /** The existing nodes that keep an ACL other than the input's. */
  readonly keptAcls: string[];
  /** Those of `keptAcls` that everyone may read, and that get data which the input's ACL protects. */
  readonly exposed: string[];
  /** The recipes that are left as they are. */
  readonly liveWork: LiveRecipe[];
}

export interface PlanOptions {
  readonly prunes: boolean;
  readonly overwritesLiveWork?: boolean;
  /** Whether this existing node gets the input's ACL. */
  readonly replacesAcl?: (path: string) => boolean;
  /** The ACL of every new node, in place of the input's or its parent's. */
  readonly newAcl?: Acl;
  /** A subtree that must not be touched. */
  readonly except?: string;
}

/** Finds what makes the subtree at `root` equal to the export. It writes nothing. */
export function planImport(
  state: ClusterState,
  root: string,
  exported: readonly Exported[],
  options: PlanOptions,
): Promise<Plan> {
  return new Planner(state, root, options).plan(exported);
}

class Planner {
  readonly #wanted = new Map<string, Exported>();
  /** The nodes that an ACL hid from the export. */
  readonly #unknown = new Set<string>();
  readonly #existing = new Map<string, Stat>();
  readonly #missing = new Set<string>();
  readonly #keptAcls: string[] = [];
  readonly #exposed: string[] = [];
  readonly #acls: InheritedAcls;
  readonly #liveWork: LiveWork | undefined;

  constructor(
    private readonly state: ClusterState,
    private readonly root: string,
    private readonly options: PlanOptions,
  ) {
    this.#acls = new InheritedAcls(state);
    this.#liveWork = options.overwritesLiveWork ? undefined : new LiveWork(state);
  }

  async plan(exported: readonly Exported[]): Promise<Plan> {
    for (const node of exported) this.#place(node);
    const changes = [await this.#planAncestors(), await this.#planWrites()];
    if (this.options.prunes && this.#existing.has(this.root))
      changes.push(await this.#planPruning());
    return {
      changes: changes.flat(),
      wanted: this.#wanted,
      existing: this.#existing,
      keptAcls: this.#keptAcls.sort(),
      exposed: this.#exposed.sort(),
      liveWork: this.#liveWork?.recipes ?? [],
    };
  }

  #place(node: Exported): void {
    const { root } = this;
    const { except } = this.options;
    const path = node.path === '/' ? root : root === '/' ? node.path : root + node.path;
    if (except && isWithin(path, except)) throw new Error(`${path} belongs to the servers`);
    extendedWrites(this.state).checkSize(path, node.data?.length ?? 0);
    if (node.data) this.#wanted.set(path, node);
    else this.#unknown.add(path);
  }

  /** The root may lie inside live work, or below nodes that are missing. */
  async #planAncestors(): Promise<Change[]> {
    const changes: Change[] = [];
    for (const path of [...withAncestors([this.root], '/')].sort().slice(0, -1)) {
      if (this.#liveWork?.covers(path)) break;
      if (await this.state.exists(path)) await this.#liveWork?.examine(path, true);
      else changes.push(await this.#create(path));
    }
    return changes;
  }

  /** Goes level by level, so that it reads nothing below a missing node or inside live work. */
  async #planWrites(): Promise<Change[]> {
    const paths = [...withAncestors(this.#wanted.keys(), this.root)].sort();
    const levels: string[][] = [];
    for (const path of paths) (levels[path === '/' ? 0 : path.split('/').length] ??= []).push(path);
    const changes = new Map<string, Change[]>();
    using _progress = showProgress(() => `Comparing: ${changes.size} of ${paths.length}`);
    for (const level of Object.values(levels)) {
      const toRead: string[] = [];
      for (const path of level) {
        if (this.#missing.has(parentPath(path))) changes.set(path, [await this.#create(path)]);
        else if (!this.#liveWork?.covers(path)) toRead.push(path);
      }
      await mapInBulk(toRead, async (path) => changes.set(path, await this.#compare(path)));
    }
    // Sorted, a parent comes before its children.
    return paths.flatMap((path) => changes.get(path) ?? []);
  }

  /** A parent that the input lacks is made empty. */
  async #create(path: string): Promise<Change> {
    const { data = NO_DATA, acl: own } = this.#wanted.get(path) ?? {};
    const acl = this.options.newAcl ?? own ?? (await this.#acls.for(path));
    this.#missing.add(path);
    this.#acls.set(path, acl);
    return { type: 'create', path, data, acl, isAclFromInput: acl === own };
  }

  async #compare(path: string): Promise<Change[]> {
    const present = await this.state.getNode(path);
    if (!present) return [await this.#create(path)];
    const { stat } = present;
    if (stat.ephemeralOwner) throw new Error(`${path} is an ephemeral node of a running client`);
    await this.#liveWork?.examine(path, stat.numChildren > 0);
    if (this.#liveWork?.covers(path)) return [];
    this.#existing.set(path, stat);
    const { data, mayBeNull, acl } = this.#wanted.get(path) ?? {};
    const changes: Change[] = [];
    const old = dataOf(present);
    if (data && !isSameData(old, data) && !(mayBeNull && old === NULL_DATA)) {
      changes.push({ type: 'setData', path, data, old, version: stat.version });
    }
    const oldAcl = acl && (await this.state.getAcl(path))?.acl;
    if (!acl || !oldAcl || isSameAcl(oldAcl, acl)) return changes;
    if (this.options.replacesAcl?.(path)) {
      changes.push({ type: 'setAcl', path, acl, old: oldAcl, version: stat.aversion });
      this.#acls.set(path, acl);
    } else {
      this.#keptAcls.push(path);
      if (changes.length > 0 && data?.length && exposes(oldAcl, acl)) this.#exposed.push(path);
    }
    return changes;
  }

  /** An export says nothing of ephemeral nodes, nor of what it could not read, so those stay. */
  async #planPruning(): Promise<Change[]> {
    const unknown = this.#unknown;
    const staying = [...this.#wanted.keys(), ...unknown];
    const surplus: Change[] = [];
    for await (const batch of scan(this.state, this.root, { except: this.options.except })) {
      for (const { path } of batch) if (unknown.has(parentPath(path))) unknown.add(path);
      const others = batch.filter(({ path }) => !unknown.has(path) && !this.#existing.has(path));
      await mapInBulk(others, async ({ path, node }) =>
        this.#liveWork?.examine(path, Boolean(node?.stat.numChildren)),
      );
      for (const { path, node } of others) {
        if (this.#liveWork?.covers(path) || node?.stat.ephemeralOwner) staying.push(path);
        else if (!node) throw new Error(`Cannot prune ${path}, which an ACL hides`);
        else surplus.push({ type: 'delete', path, old: dataOf(node), version: node.stat.version });
      }
    }
    const kept = withAncestors(staying, this.root);
    return surplus.filter(({ path }) => !kept.has(path)).reverse();
  }
}

/** A node's data as an export holds it, with `NULL_DATA` for null. */
export function dataOf({ data, hasNullData }: ZNode): Buffer {
  return hasNullData ? NULL_DATA : data;
}

function isSameData(a: Buffer, b: Buffer): boolean {
  return a.equals(b) && (a === NULL_DATA) === (b === NULL_DATA);
}

export function withAncestors(paths: Iterable<string>, root: string): Set<string> {
  const all = new Set([root]);
  for (let path of paths) for (; !all.has(path); path = parentPath(path)) all.add(path);
  return all;
}
