import type { Client } from '../client.js';
import {
  InvalidOptionError,
  NoAuthError,
  NodeExistsError,
  NoNodeError,
  OutcomeUnknownError,
} from '../errors.js';
import type { KeepOptions } from '../kept/kept-node.js';
import { KeptNodes } from '../kept/kept-nodes.js';
import { onSessionOf } from '../kept/own-node.js';
import {
  checkVersion,
  type CreateOptions,
  type DeleteOptions,
  type FenceOptions,
  type SetAclOptions,
  type SetDataOptions,
  type WriteOptions,
} from '../options.js';
import { type Acl, checkAcl } from '../protocol/acl.js';
import { ANY_VERSION, type Data, NO_DATA, type Stat } from '../protocol/node.js';
import type { Step } from '../protocol/operations.js';
import {
  baseName,
  childPath,
  exactPath,
  normalizePath,
  parentPath,
  protectedName,
} from '../protocol/paths.js';
import type { TransactionOperation } from '../protocol/transaction-types.js';
import type { Call, CallOptions } from '../session/call.js';
import { requireWireDriver } from '../settings.js';
import { checkFlag, checkOptions } from '../support/checks.js';
import type { Cancellation } from '../support/lifetime.js';
import { abortable, isPromiseLike, type WaitOptions } from '../support/waiting.js';
import { checkTransactionSize } from './commit.js';
import { createNode, statAtBirth } from './create.js';
import { deleteTree } from './delete.js';
import { directory, ensurePath, isPresent } from './parents.js';
import { commitTransaction } from './transaction.js';
import { type Rewriter, Update } from './update.js';
import { deleteIfVersion, setAclIfVersion } from './versioned.js';
import { overwrite, tryOverwrite, upsert } from './write.js';
import { type Conditions, WriteChecks } from './write-checks.js';

/** What recipes may add to a write's public options. */
export interface WriteExtras {
  /** Also ends the call. */
  readonly until?: Cancellation;
  /** Makes the node an ephemeral one that is kept. */
  readonly keep?: KeepOptions;
}

const NO_EXTRAS: WriteExtras = {};

/** Every write of the client. Each is checked, and ordered among the writes to its path. */
export class Writes {
  readonly kept: KeptNodes;
  readonly #client: Client;
  readonly #checks: WriteChecks;
  #sequentialCreates = 0;

  constructor(client: Client) {
    this.#client = client;
    this.kept = new KeptNodes(client);
    this.#checks = new WriteChecks(client);
  }

  async create(path: string, data: Data, options: CreateOptions): Promise<string> {
    checkOptions(options, ['mode', 'sequential', 'protected', 'ttlMs', 'acl', 'fence', 'signal']);
    const conditions = this.#checks.conditions(options, path);
    const isUnique = checkFlag('protected', options.protected);
    let node = this.#checks.create(path, data, options, conditions);
    if (isUnique) {
      node = {
        ...node,
        path: childPath(parentPath(node.path), protectedName(baseName(node.path))),
      };
      this.#checks.bytes(node.path, node.data, conditions);
    }
    const create = async (call: Call): Promise<string> => {
      const { path } = node;
      if (!node.sequential && this.kept.get(path)) {
        throw new NodeExistsError(`The node already exists, and is kept: ${path}`, { path });
      }
      return (await createNode(this.#client, call, { isUnique, ...node })).path;
    };
    return this.#client.call('create', node.path, callOptions(options, conditions), (call) =>
      this.#client.order.enqueue(this.#laneOf(node), () => create(call)),
    );
  }

  async mkdirs(path: string, options: FenceOptions): Promise<void> {
    const client = this.#client;
    path = normalizePath(path);
    const conditions = this.#checks.conditions(checkOptions(options, ['fence', 'signal']), path);
    await client.call('mkdirs', path, callOptions(options, conditions), (call) =>
      client.order.enqueue(path, async () => {
        while (!this.kept.get(path) && !(await isPresent(call, path))) {
          if (!conditions.checks) return ensurePath(client, call, path, {}, true);
          try {
            return void (await createNode(client, call, directory(client, path)));
          } catch (error) {
            const isUnsettled = error instanceof OutcomeUnknownError && !error.cause;
            if (!(isUnsettled || error instanceof NodeExistsError)) throw error;
          }
        }
      }),
    );
  }

  /** Data that is still being prepared keeps its place in the order of writes. */
  async setData(
    path: string,
    data: Data | PromiseLike<Data>,
    options: SetDataOptions,
    { until, keep }: WriteExtras = NO_EXTRAS,
  ): Promise<Stat | undefined> {
    const client = this.#client;
    // It is awaited only after earlier writes, or never, and must not be an unhandled rejection.
    if (isPromiseLike(data)) data.then(undefined, () => {});
    path = normalizePath(path);
    checkOptions(options, ['version', 'acl', 'fence', 'signal']);
    const version = checkVersion(options.version);
    const mustExist = options.version !== undefined;
    const conditions = this.#conditions(options, path, keep);
    const { acl, checks } = conditions;
    const toBytes = (given: Data): Buffer => this.#checks.bytes(path, given, conditions);
    const bytes = isPromiseLike(data) ? undefined : toBytes(data);
    const write = async (call: Call): Promise<Stat | undefined> => {
      const ready = bytes ?? toBytes(await abortable(data as PromiseLike<Data>, call));
      if (!keep?.checks) this.kept.refuseFence(call, path);
      if (mustExist) return this.#setIfVersion(call, ready, version, acl);
      if (!keep && !this.kept.get(path)) return upsert(client, call, ready, acl);
      for (;;) {
        const written = await this.kept.put(call, { data: ready, acl, keep });
        const stat = written ? written.stat : undefined;
        const ownStat = keep ? stat : (stat ?? (await statAtBirth(call, path, ready.length)));
        if (keep ?? ownStat) return ownStat;
      }
    };
    const isPlain = bytes && !mustExist && !acl && !checks && !keep;
    const operation = keep ? 'setEphemeralNode' : 'setData';
    return client.call(operation, path, callOptions(options, conditions, until), (call) =>
      isPlain && !this.kept.get(path)
        ? client.order.overwrite(
            path,
            () => tryOverwrite(client, call, bytes),
            () => write(call) as Promise<Stat>,
          )
        : this.kept.trackPending(
            path,
            keep,
            client.order.enqueue(path, () => write(call)),
          ),
    );
  }

  async update(
    path: string,
    rewrite: Rewriter,
    options: WriteOptions,
    { until, keep }: WriteExtras = NO_EXTRAS,
  ): Promise<Buffer | undefined> {
    path = normalizePath(path);
    checkOptions(options, ['acl', 'fence', 'signal']);
    const conditions = this.#conditions(options, path, keep);
    const toBytes = (data: Data): Buffer => this.#checks.bytes(path, data, conditions);
    const plan = { rewrite, toBytes, acl: conditions.acl, keep };
    return this.#client.call('update', path, callOptions(options, conditions, until), (call) =>
      this.kept.trackPending(path, keep, new Update(this.#client, this.kept, call, plan).run()),
    );
  }

  /**
   * A delete that fails leaves a kept node kept. `raisesParent` has the delete also raise the data
   * version of its parent, which it empties, where the driver and the parent's ACL allow that.
   */
  async delete(
    path: string,
    options: DeleteOptions,
    { until, raisesParent }: { until?: Cancellation; raisesParent?: boolean } = {},
  ): Promise<void> {
    const client = this.#client;
    const { kept } = this;
    path = this.#checks.deletable(path);
    checkOptions(options, ['version', 'recursive', 'fence', 'signal']);
    const version = checkVersion(options.version);
    const mustExist = options.version !== undefined;
    const recursive = checkFlag('recursive', options.recursive);
    const conditions = this.#checks.conditions(options, path);
    const removeOne = async (call: Call): Promise<void> => {
      const removeAlone = (): Promise<void> => deleteIfVersion(call, path, version, { mustExist });
      if (!raisesParent || client.settings.driver.isLimited) return removeAlone();
      const parent = parentPath(path);
      const raise = { type: 'setData', path: parent, data: NO_DATA, version: ANY_VERSION } as const;
      await deleteIfVersion(call, path, version, { mustExist, after: [raise] }).catch(
        (error: unknown) => {
          if (!(error instanceof NoAuthError && error.path === parent)) throw error;
          return removeAlone();
        },
      );
    };
    const remove = async (call: Call): Promise<void> => {
      kept.refuseFence(call, path);
      const send = (): Promise<void> =>
        recursive ? deleteTree(client, call, version, mustExist) : removeOne(call);
      await (mustExist ? this.#onRestored(call, send) : send());
      kept.forget(path, recursive);
      client.ephemerals.forget(path, recursive);
    };
    await client.call('deleteNode', path, callOptions(options, conditions, until), (call) => {
      const inOrder = (): Promise<void> =>
        recursive
          ? client.order.enqueueSubtree(path, () => remove(call))
          : client.order.enqueue(path, () => remove(call));
      return mustExist ? inOrder() : kept.removing(path, recursive, inOrder);
    });
  }

  async setAcl(path: string, acl: Acl, options: SetAclOptions): Promise<void> {
    const client = this.#client;
    path = exactPath(path);
    const version = checkVersion(checkOptions(options, ['version', 'signal']).version);
    const entries = checkAcl(acl, client.settings.hasIdentity);
    this.#checks.bytes(path, NO_DATA, { acl: entries, checks: undefined });
    await client.call('setAcl', path, options, (call) =>
      client.order.enqueue(path, async () => {
        const kept = this.kept.get(path);
        if (kept) requireWireDriver(client.settings, 'Restoring a kept node with its ACL', path);
        await this.#onRestored(call, () => setAclIfVersion(call, path, entries, version));
        if (kept) kept.acl = entries;
      }),
    );
  }

  /** `keepOf` names the creates whose ephemeral nodes are to be kept. */
  async transaction(
    operations: readonly TransactionOperation[],
    options: FenceOptions,
    {
      until,
      keepOf,
    }: { until?: Cancellation; keepOf?: (index: number) => KeepOptions | undefined } = {},
  ): Promise<object[]> {
    const client = this.#client;
    requireWireDriver(client.settings, 'A transaction');
    const conditions = this.#checks.conditions(checkOptions(options, ['fence', 'signal']), '/');
    const steps = this.#checks
      .steps(operations)
      .map((step, index) => ({ ...step, keep: keepOf?.(index) }));
    const path = steps[0]?.path ?? '/';
    checkTransactionSize(client, [...(conditions.checks ?? []), ...steps], path);
    const lanes = steps.map((step) => this.#laneOf(step));
    const results = await client.call(
      'transaction',
      path,
      callOptions(options, conditions, until),
      (call) =>
        steps.reduce(
          (applying, { path, keep }) => this.kept.trackPending(path, keep, applying),
          client.order.enqueue(lanes, () => commitTransaction(client, this.kept, call, steps)),
        ),
    );
    return results.map((result) => {
      if (!result) return {};
      return 'path' in result ? { path: result.path } : { stat: result };
    });
  }

  /** Sequential creates wait for a recursive delete above them, but not for each other. */
  #laneOf(step: Step): string {
    const isSequential = step.type === 'create' && step.sequential;
    return isSequential ? `${step.path}\0${this.#sequentialCreates++}` : step.path;
  }

  #conditions(options: WriteOptions, path: string, keep: KeepOptions | undefined): Conditions {
    if (!keep) return this.#checks.overwriteConditions(options, path);
    if (options.fence === undefined)
      return { ...this.#checks.conditions(options, path), checks: keep.checks };
    throw new InvalidOptionError(`${path} is a kept node, which takes no fence`, { path });
  }

  async #setIfVersion(
    call: Call,
    data: Buffer,
    version: number,
    acl: Acl | undefined,
  ): Promise<Stat> {
    const stat = await this.#onRestored(call, () => overwrite(call, data, version, acl));
    const kept = this.kept.get(call.path);
    kept?.remember(data, { stat });
    if (kept && acl) kept.acl = acl;
    return stat;
  }

  /** Runs a write that needs the node to exist. A kept node that is missing is restored first. */
  async #onRestored<T>(call: Call, write: () => Promise<T>): Promise<T> {
    for (
      let found;
      this.kept.get(call.path) && (found = await this.kept.ensure(call, call.path));
    ) {
      try {
        const done = await onSessionOf(found, call, async () => ({ result: await write() }));
        if (done) return done.result;
      } catch (error) {
        if (!(error instanceof NoNodeError)) throw error;
      }
    }
    return write();
  }
}

function callOptions(
  { signal }: WaitOptions,
  { checks }: Conditions,
  until?: Cancellation,
): CallOptions {
  return { signal, until, checks };
}
