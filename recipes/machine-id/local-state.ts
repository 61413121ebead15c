import { createHash, randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { checkNonEmpty } from '../../lib/checks.js';
import { shape, wholeNumber } from '../support/json.js';
import { type Instance, keyOf } from './instance.js';
import { versioned } from './stored-format.js';

/** What an instance remembers of its last run. It can raise a floor, but never grants an id. */
export interface LocalState {
  readonly machineId: number;
  /** No id of that run has a later timestamp. */
  readonly reservedUntil: number;
  /** The latest time that this host's clock has shown. */
  readonly lastSeenAt: number;
}

const localStateFormat = versioned(
  shape<LocalState>({
    machineId: wholeNumber(),
    reservedUntil: wholeNumber(),
    lastSeenAt: wholeNumber(),
  }),
);

export interface LocalStateStorage {
  get(namespace: string, instance: Instance): Promise<LocalState | undefined>;
  set(namespace: string, instance: Instance, state: LocalState): Promise<void>;
  remove(namespace: string, instance: Instance): Promise<void>;
  exists(namespace: string, instance: Instance): Promise<boolean>;
  clear(namespace: string): Promise<void>;
  size(namespace: string): Promise<number>;
}

/** Hashed, so that any text makes a short, safe file name, also where names ignore case. */
const hash = (text: string): string => createHash('sha256').update(text).digest('hex').slice(0, 24);
const prefixOf = (namespace: string): string => `${hash(JSON.stringify(namespace))}.`;
const nameOf = (namespace: string, instance: Instance): string =>
  `${prefixOf(namespace)}${hash(keyOf(namespace, instance))}.json`;

abstract class NamedStorage implements LocalStateStorage {
  protected abstract read(name: string): Promise<LocalState | undefined>;
  protected abstract write(name: string, state: LocalState): Promise<void>;
  protected abstract delete(name: string): Promise<void>;
  protected abstract names(): Promise<string[]>;

  async get(namespace: string, instance: Instance): Promise<LocalState | undefined> {
    return this.read(nameOf(namespace, instance));
  }

  async set(namespace: string, instance: Instance, state: LocalState): Promise<void> {
    await this.write(nameOf(namespace, instance), state);
  }

  async remove(namespace: string, instance: Instance): Promise<void> {
    await this.delete(nameOf(namespace, instance));
  }

  async exists(namespace: string, instance: Instance): Promise<boolean> {
    return (await this.get(namespace, instance)) !== undefined;
  }

  async clear(namespace: string): Promise<void> {
    await Promise.all((await this.#namesIn(namespace)).map((name) => this.delete(name)));
  }

  async size(namespace: string): Promise<number> {
    return (await this.#namesIn(namespace)).length;
  }

  async #namesIn(namespace: string): Promise<string[]> {
    const prefix = prefixOf(namespace);
    return (await this.names()).filter((name) => name.startsWith(prefix) && name.endsWith('.json'));
  }
}

/** Lasts as long as the process. */
export class MemoryLocalState extends NamedStorage {
  readonly #states = new Map<string, LocalState>();

  protected read(name: string): Promise<LocalState | undefined> {
    return Promise.resolve(this.#states.get(name));
  }

  protected write(name: string, state: LocalState): Promise<void> {
    return Promise.resolve(void this.#states.set(name, { ...state }));
  }

  protected delete(name: string): Promise<void> {
    return Promise.resolve(void this.#states.delete(name));
  }

  protected names(): Promise<string[]> {
    return Promise.resolve([...this.#states.keys()]);
  }
}

/** One file for each namespace and instance. An empty file counts as none; a damaged one throws. */
export class FileLocalState extends NamedStorage {
  readonly directory: string;

  constructor(directory: string = join(homedir(), '.zk-cluster-state')) {
    super();
    this.directory = resolve(checkNonEmpty('stateDir', directory));
  }

  protected async read(name: string): Promise<LocalState | undefined> {
    const file = join(this.directory, name);
    const data = await readFile(file).catch(ignoreMissing);
    return data?.length ? localStateFormat.decode(data, file) : undefined;
  }

  /** A crash leaves the old file or the new one, never a part of either. */
  protected async write(name: string, state: LocalState): Promise<void> {
    const draft = join(this.directory, `${name}.${randomUUID()}.tmp`);
    await mkdir(this.directory, { recursive: true });
    try {
      await writeFile(draft, localStateFormat.encode(state), { flush: true });
      await rename(draft, join(this.directory, name));
    } finally {
      await rm(draft, { force: true });
    }
  }

  protected delete(name: string): Promise<void> {
    return rm(join(this.directory, name), { force: true });
  }

  protected async names(): Promise<string[]> {
    return (await readdir(this.directory).catch(ignoreMissing)) ?? [];
  }
}

function ignoreMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
  return undefined;
}
