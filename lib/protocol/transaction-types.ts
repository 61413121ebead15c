import type { Acl } from './acl.js';
import type { CreateMode, Data, Stat } from './node.js';

/**
 * One operation of {@link ClusterState.transaction}.
 *
 * - `check` changes nothing, and only requires that the node exists and has the `version`.
 * - `delete` deletes a node that has no children.
 * - `setData` writes the data of a node. Unlike the method, it does not create a missing node.
 * - `create` creates a node and any missing parents. Its fields are as in {@link CreateOptions}.
 *
 * Without a `version`, a `check`, `delete` or `setData` needs only that the node exists.
 *
 * @category Nodes and transactions
 */
export type TransactionOperation =
  | { readonly type: 'check'; readonly path: string; readonly version?: number }
  | { readonly type: 'delete'; readonly path: string; readonly version?: number }
  | {
      readonly type: 'setData';
      readonly path: string;
      readonly data: Data;
      readonly version?: number;
    }
  | {
      readonly type: 'create';
      readonly path: string;
      readonly data?: Data;
      readonly mode?: CreateMode;
      readonly sequential?: boolean;
      readonly ttlMs?: number;
      readonly acl?: Acl;
    };

interface ResultByType {
  create: { readonly path: string };
  setData: { readonly stat: Stat };
  delete: Record<never, never>;
  check: Record<never, never>;
}

/**
 * The results of {@link ClusterState.transaction}, one for each operation, in order. A `create`
 * gives `{ path }`, a `setData` gives `{ stat }`, and a `check` or `delete` gives `{}`.
 *
 * @category Nodes and transactions
 */
export type TransactionResults<Operations extends readonly TransactionOperation[]> = {
  -readonly [Index in keyof Operations]: ResultByType[Operations[Index]['type']];
};
