/// <reference types="node" preserve="true" />
export { CREATOR_ONLY_ACL, digestAclEntry, Perms } from './lib/acl.js';
export type { Acl, AclEntry, Auth } from './lib/acl.js';
export { ClusterState } from './lib/cluster-state.js';
export type {
  ConnectionState,
  OperationMessage,
  RetryMessage,
  SessionMessage,
} from './lib/diagnostics.js';
export {
  BadVersionError,
  BindingError,
  ClosedError,
  ClusterStateError,
  ConnectionError,
  DataTooLargeError,
  InvalidDataError,
  InvalidOptionError,
  InvalidPathError,
  LeaseLapsedError,
  NoAuthError,
  NodeExistsError,
  NoNodeError,
  NotEmptyError,
  OutcomeUnknownError,
  ServerError,
  SessionLostError,
} from './lib/errors.js';
export type { Inspection } from './lib/inspection.js';
export type { Data, NodeEvent, Stat, ZNode } from './lib/node.js';
export type {
  CreateOptions,
  DeleteOptions,
  EphemeralOptions,
  ReadOptions,
  SetDataOptions,
  TreeOptions,
  WriteOptions,
} from './lib/options.js';
export type { ConnectOptions, RetryOptions } from './lib/settings.js';
export type { WaitOptions } from './lib/waiting.js';
export type { TreeEvent } from './lib/watches/tree-watch.js';
