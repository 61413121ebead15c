import { createHash, randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { checkNonEmpty, refuseOptions } from '../../lib/support/index.js';
import { wholeNumber } from '../support/json.js';
import { versioned } from '../support/versioned.js';
import { type Instance, instanceKey } from './instance.js';

/**
 * What an instance remembers locally about its last run. The next run uses only timestamps after
 * `reservedUntil`, even if the ensemble was wiped or restored from a backup. The local state never
 * grants a machine id.
 *
 * @category CosId
 */
export interface LocalState {
  /** The machine id of that run. */
  readonly machineId: number;
  /**
   * The end of that run's reservation, in milliseconds since 1970. No Snowflake id of that run has
   * a later timestamp.
   */
  readonly reservedUntil: number;
  /**
   * The latest time that this host's clock showed in that run, in milliseconds since 1970. It
   * reveals a clock that has gone back since.
   */
  readonly lastSeenAt: number;
}

const localStateFormat = versioned<LocalState>('v', {
  machineId: wholeNumber(),
  reservedUntil: wholeNumber(),
  lastSeenAt: wholeNumber(),
});

/**
 * A store of one {@link LocalState} for each namespace and instance, for the `localState` option of
 * a {@link MachineIdDistributor}. Use {@link FileLocalState} or {@link MemoryLocalState}, or
 * implement your own.
 *
 * @category CosId
 */
export interface LocalStateStorage {
  /**
   * Reads an instance's state. It is called when the instance claims a machine id.
   *
   * @returns The state, or `undefined` if there is none.
   * @throws Any error. It is reported as a {@link LocalStateError}, and the claim goes on without a
   * state.
   */
  get(namespace: string, instance: Instance): Promise<LocalState | undefined>;
  /**
   * Stores an instance's state, replacing the old one. A claim and each renewal wait for this call
   * before the reservation is used.
   *
   * @returns A promise that resolves once the state is stored.
   * @throws Any error. It is reported as a {@link LocalStateError}, and the machine id stays
   * usable.
   */
  set(namespace: string, instance: Instance, state: LocalState): Promise<void>;
  /**
   * Removes an instance's state, if it has one. It is called when an unstable instance gives its id
   * back.
   *
   * @returns A promise that resolves once the state is gone.
   * @throws Any error. It is reported as a {@link LocalStateError}, and the id is given back all
   * the same.
   */
  remove(namespace: string, instance: Instance): Promise<void>;
  /**
   * Tells whether an instance has a state.
   *
   * @returns Whether `get` would return one.
   * @throws Any error. It goes to your own caller, as this package never calls the method.
   */
  exists(namespace: string, instance: Instance): Promise<boolean>;
  /**
   * Removes the states of all instances of a namespace.
   *
   * @returns A promise that resolves once they are gone.
   * @throws Any error. It goes to your own caller, as this package never calls the method.
   */
  clear(namespace: string): Promise<void>;
  /**
   * Counts the states of a namespace.
   *
   * @returns The number of instances that have a state.
   * @throws Any error. It goes to your own caller, as this package never calls the method.
   */
  size(namespace: string): Promise<number>;
}

/**
 * Names are hashed, so that any text gives a short and safe file name, even on a case-insensitive file
 * system.
 */
const hash = (text: string): string => createHash('sha256').update(text).digest('hex').slice(0, 24);
const prefixOf = (namespace: string): string => `${hash(JSON.stringify(namespace))}.`;
const nameOf = (namespace: string, instance: Instance): string =>
  `${prefixOf(namespace)}${hash(instanceKey(namespace, instance))}.json`;

/** A store of states by name. A `Map` satisfies this interface. */
interface Store {
  get(name: string): LocalState | undefined | Promise<LocalState | undefined>;
  set(name: string, state: LocalState): unknown;
  delete(name: string): unknown;
  keys(): Iterable<string> | Promise<string[]>;
}

/**
 * Implements `LocalStateStorage` on any `Store`, by deriving a name from the namespace and the
 * instance.
 */
abstract class NamedStorage implements LocalStateStorage {
  constructor(private readonly store: Store) {}

  /**
   * Reads an instance's state.
   *
   * @returns A copy of the state, or `undefined` if there is none.
   * @throws {@link InvalidOptionError} if `namespace` is empty, or `instance` is invalid.
   * @throws {@link InvalidDataError} if the file of a `FileLocalState` is damaged.
   * @throws Node's error, if a `FileLocalState` cannot read the file.
   */
  async get(namespace: string, instance: Instance, ...extra: []): Promise<LocalState | undefined> {
    refuseOptions('get', extra);
    const state = await this.store.get(nameOf(namespace, instance));
    return state && { ...state };
  }

  /**
   * Stores an instance's state, replacing the old one.
   *
   * @returns A promise that resolves once the state is stored. A `FileLocalState` has by then
   * replaced the file atomically.
   * @throws {@link InvalidOptionError} if `namespace` is empty, or `instance` is invalid.
   * @throws Node's error, if a `FileLocalState` cannot write the file.
   */
  async set(namespace: string, instance: Instance, state: LocalState, ...extra: []): Promise<void> {
    refuseOptions('set', extra);
    await this.store.set(nameOf(namespace, instance), { ...state });
  }

  /**
   * Removes an instance's state. It is not an error if there is none.
   *
   * @returns A promise that resolves once the state is gone.
   * @throws {@link InvalidOptionError} if `namespace` is empty, or `instance` is invalid.
   * @throws Node's error, if a `FileLocalState` cannot delete the file.
   */
  async remove(namespace: string, instance: Instance, ...extra: []): Promise<void> {
    refuseOptions('remove', extra);
    await this.store.delete(nameOf(namespace, instance));
  }

  /**
   * Tells whether an instance has a state.
   *
   * @returns Whether `get` returns one.
   * @throws The errors of `get`.
   */
  async exists(namespace: string, instance: Instance, ...extra: []): Promise<boolean> {
    refuseOptions('exists', extra);
    return (await this.get(namespace, instance)) !== undefined;
  }

  /**
   * Removes the states of all instances of a namespace.
   *
   * @returns A promise that resolves once they are gone.
   * @throws Node's error, if a `FileLocalState` cannot list or delete the files.
   */
  async clear(namespace: string, ...extra: []): Promise<void> {
    refuseOptions('clear', extra);
    await Promise.all((await this.#namesIn(namespace)).map((name) => this.store.delete(name)));
  }

  /**
   * Counts the states of a namespace.
   *
   * @returns The number of stored states. A `FileLocalState` counts empty and damaged files too.
   * @throws Node's error, if a `FileLocalState` cannot list the files.
   */
  async size(namespace: string, ...extra: []): Promise<number> {
    refuseOptions('size', extra);
    return (await this.#namesIn(namespace)).length;
  }

  async #namesIn(namespace: string): Promise<string[]> {
    const names = [...(await this.store.keys())];
    return names.filter((name) => name.startsWith(prefixOf(namespace)) && name.endsWith('.json'));
  }
}

/**
 * A {@link LocalStateStorage} in memory, which lasts only as long as the process. It is the default
 * of a {@link MachineIdDistributor}.
 *
 * @category CosId
 */
export class MemoryLocalState extends NamedStorage {
  /**
   * Creates an empty storage.
   *
   * @throws {@link InvalidOptionError} if it is given options.
   */
  constructor(...extra: []) {
    refuseOptions('new MemoryLocalState', extra);
    super(new Map());
  }
}

/**
 * A {@link LocalStateStorage} on disk, with one file for each namespace and instance. An empty file
 * counts as no state, and reading a damaged file throws.
 *
 * @category CosId
 */
export class FileLocalState extends NamedStorage {
  /** The absolute path of the directory that holds the files. */
  readonly directory: string;

  /**
   * Creates a storage in a directory. The first write creates the directory if it is missing.
   *
   * @param directory Default `~/.zk-cluster-state`. A relative path is resolved against the current
   * working directory.
   * @throws {@link InvalidOptionError} if `directory` is not a non-empty string.
   */
  constructor(directory: string = join(homedir(), '.zk-cluster-state'), ...extra: []) {
    refuseOptions('new FileLocalState', extra);
    directory = resolve(checkNonEmpty('stateDir', directory));
    super({
      get: (name) => readState(join(directory, name)),
      set: (name, state) => writeState(join(directory, name), state),
      delete: (name) => rm(join(directory, name), { force: true }),
      keys: async () => (await readdir(directory).catch(ignoreMissing)) ?? [],
    });
    this.directory = directory;
  }
}

async function readState(file: string): Promise<LocalState | undefined> {
  const data = await readFile(file).catch(ignoreMissing);
  return data?.length ? localStateFormat.decode(data, file) : undefined;
}

/** Writes the file atomically: a crash leaves either the old file or the new one, never a partial file. */
async function writeState(file: string, state: LocalState): Promise<void> {
  const draft = `${file}.${randomUUID()}.tmp`;
  await mkdir(dirname(file), { recursive: true });
  await writeFile(draft, localStateFormat.encode(state), { flush: true })
    .then(() => rename(draft, file))
    .finally(() => rm(draft, { force: true }));
}

function ignoreMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
  return undefined;
}
