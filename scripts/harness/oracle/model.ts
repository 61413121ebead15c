// The public API as it would be with one server, no faults and one call at a time.
import { basename, dirname } from 'node:path/posix';

/** The model knows an ACL only by a name. */
export const DEFAULT_ACL = '';
/** An ACL whose name starts with this allows all but reading. Any other allows everything. */
export const UNREADABLE = 'unreadable';
const ANY_VERSION = -1;

export type Operation =
  | { type: 'create'; path: string; data: string; sequential?: boolean; acl?: string }
  | { type: 'setData'; path: string; data: string; version?: number }
  | { type: 'delete' | 'check'; path: string; version?: number };

export const READS = ['getData', 'getNode', 'getChildren', 'exists', 'getAcl'] as const;

export interface Read {
  type: (typeof READS)[number];
  path: string;
}

/** A call of `ClusterState`. A `delete` stands for `deleteNode`, and a `check` is never a call. */
export type ApiCall =
  | Operation
  | Read
  | { type: 'mkdirs'; path: string }
  | { type: 'setAcl'; path: string; acl: string; version?: number }
  | { type: 'transaction'; operations: Operation[] }
  | { type: 'sync' }
  | { type: 'close' };

/** What a call resolves with, or the name and the fields of its error. */
export interface Answer {
  value?: unknown;
  error?: string;
  path?: string;
  index?: number;
}

/** One change of one node, as a server logs it. */
export interface Change {
  type: 'create' | 'setData' | 'setAcl' | 'delete';
  path: string;
  data?: string;
  acl?: string;
}

interface Node {
  readonly data?: string;
  readonly acl?: string;
  readonly version: number;
  readonly aversion: number;
  readonly mzxid: string;
  /** How many children it has ever had. */
  readonly nextSequence: number;
}

export type Tree = ReadonlyMap<string, Node>;

const NEW_NODE = { version: 0, aversion: 0, nextSequence: 0 };
export const EMPTY_TREE: Tree = new Map([['/', { ...NEW_NODE, mzxid: '0' }]]);

export function isRead(call: ApiCall): call is Read {
  return (READS as readonly string[]).includes(call.type);
}

/** The change by which a missing parent is created. */
export function directory(path: string): Change {
  return { type: 'create', path, data: '', acl: DEFAULT_ACL };
}

export function apply(before: Tree, { type, path, data, acl }: Change, mzxid: string): Tree {
  const tree = new Map(before);
  const [node, parent] = [tree.get(path)!, tree.get(dirname(path))!];
  if (type === 'delete') tree.delete(path);
  if (type === 'setData') tree.set(path, { ...node, data, mzxid, version: node.version + 1 });
  if (type === 'setAcl') tree.set(path, { ...node, acl, aversion: node.aversion + 1 });
  if (type === 'create') {
    tree.set(path, { ...NEW_NODE, data, acl, mzxid });
    tree.set(dirname(path), { ...parent, nextSequence: parent.nextSequence + 1 });
  }
  return tree;
}

/** What the call answers on this tree, and the changes that it makes under this zxid. */
export function run(tree: Tree, call: ApiCall, zxid = ''): { answer: Answer; changes: Change[] } {
  const execution = new Execution(tree, zxid);
  try {
    return { answer: { value: execution.call(call) }, changes: execution.changes };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const index = call.type === 'transaction' ? execution.index : undefined;
    return { answer: { error: error.message, path: error.path, index }, changes: [] };
  }
}

class Refusal extends Error {
  constructor(
    name: string,
    readonly path: string,
  ) {
    super(name);
  }
}

class Execution {
  readonly changes: Change[] = [];
  /** The operation that a transaction has reached. */
  index = 0;

  constructor(
    private tree: Tree,
    private readonly zxid: string,
  ) {}

  call(call: ApiCall): unknown {
    if (call.type === 'sync' || call.type === 'close') return undefined;
    if (call.type === 'transaction') {
      return call.operations.map((operation, index) => {
        this.index = index;
        return this.#operation(operation) ?? null;
      });
    }
    const { path } = call;
    const node = this.tree.get(path);
    if (['getData', 'getNode', 'getChildren'].includes(call.type)) this.#expectReadable(path);
    switch (call.type) {
      case 'getData':
        return node?.data;
      case 'getNode':
        return node && { data: node.data, version: node.version, mzxid: node.mzxid };
      case 'getChildren':
        return this.#children(path);
      case 'exists':
        return node !== undefined;
      case 'getAcl':
        return node && { acl: node.acl, aversion: node.aversion };
      case 'mkdirs':
        return this.#mkdirs(path);
      case 'setAcl':
        this.#expect(path, 'aversion', call.version);
        return this.#change({ type: 'setAcl', path, acl: call.acl });
      case 'setData':
        if (node || call.version !== undefined) return this.#operation(call);
        this.#operation({ type: 'create', path, data: call.data });
        return { version: 0, mzxid: this.zxid };
      case 'delete':
        return node || call.version !== undefined ? this.#operation(call) : undefined;
      default:
        return this.#operation(call);
    }
  }

  #operation(operation: Operation): unknown {
    let { path } = operation;
    if (operation.type === 'create') {
      this.#mkdirs(dirname(path));
      const { data, sequential, acl = DEFAULT_ACL } = operation;
      if (sequential) path += String(this.tree.get(dirname(path))!.nextSequence).padStart(10, '0');
      if (this.tree.has(path)) throw new Refusal('NodeExistsError', path);
      this.#change({ type: 'create', path, data, acl });
      return path;
    }
    if (operation.type === 'check') this.#expectReadable(path);
    this.#expect(path, 'version', operation.version);
    if (operation.type === 'setData') {
      this.#change({ type: 'setData', path, data: operation.data });
      return { version: this.tree.get(path)!.version, mzxid: this.zxid };
    }
    if (operation.type === 'check') return undefined;
    if (this.#children(path).length > 0) throw new Refusal('NotEmptyError', path);
    return this.#change({ type: 'delete', path });
  }

  #mkdirs(path: string): void {
    if (this.tree.has(path)) return;
    this.#mkdirs(dirname(path));
    this.#change(directory(path));
  }

  #expect(path: string, field: 'version' | 'aversion', version = ANY_VERSION): void {
    const node = this.tree.get(path);
    if (!node) throw new Refusal('NoNodeError', path);
    if (![ANY_VERSION, node[field]].includes(version)) throw new Refusal('BadVersionError', path);
  }

  #expectReadable(path: string): void {
    if (this.tree.get(path)?.acl?.startsWith(UNREADABLE)) throw new Refusal('NoAuthError', path);
  }

  #children(parent: string): string[] {
    const paths = [...this.tree.keys()].filter((path) => dirname(path) === parent);
    return paths.map((path) => basename(path)).sort();
  }

  #change(change: Change): void {
    this.changes.push(change);
    this.tree = apply(this.tree, change, this.zxid);
  }
}
