import { type ChildProcess, spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { poll, statusOf } from '../four-letter-words.js';
import { findInstallation, findJava, NO_SERVER } from '../runtimes.js';
import { type Address, LOOPBACK, type Serving } from './ports.js';
import { type ServerSpec, setUpServer } from './server-config.js';
import { KEPT_OUTPUT_CHARS, startFailure } from './start-failure.js';

const MAIN_CLASS = 'org.apache.zookeeper.server.quorum.QuorumPeerMain';

/** A server in a JVM of its own, whose data outlives `stop`. */
export class InstalledServer {
  readonly #address: Address;
  readonly #folder = mkdtempSync(join(tmpdir(), 'zk-cluster-state-'));
  /** Where it keeps its snapshots and its log. `config` may name folders outside its own. */
  readonly #dataFolders: string[];
  readonly #jvmOptions: string[];
  #running: { jvm: ChildProcess; exited: Promise<unknown> } | undefined;
  #output = '';

  constructor(address: Omit<Address, 'host'>, spec: ServerSpec, id = 0) {
    const folder = this.#folder;
    const place = {
      configFolder: folder,
      dataFolder: folder,
      port: address.port,
      bindTo: LOOPBACK,
    };
    const { files, jvmOptions } = setUpServer(spec, place);
    this.#address = { ...address, host: LOOPBACK };
    this.#jvmOptions = jvmOptions;
    const { dataDir = folder, dataLogDir = dataDir } = spec.config ?? {};
    // The server trims its settings, and runs in its own folder.
    this.#dataFolders = [dataDir, dataLogDir].map((each) => resolve(folder, String(each).trim()));
    for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
    if (id > 0) writeFileSync(join(this.#folder, 'myid'), String(id));
  }

  #launch(): void {
    if (this.#running) return;
    const classPath = findInstallation();
    if (!classPath) throw new Error(NO_SERVER);
    const args = [...this.#jvmOptions, '-cp', classPath, MAIN_CLASS, join(this.#folder, 'zoo.cfg')];
    const jvm = spawn(findJava(), args, { stdio: ['ignore', 'pipe', 'pipe'], cwd: this.#folder });
    const record = (chunk: Buffer | Error): void => {
      this.#output = (this.#output + String(chunk)).slice(-KEPT_OUTPUT_CHARS);
    };
    jvm.on('error', record);
    jvm.stdout.on('data', record);
    jvm.stderr.on('data', record);
    const exited = new Promise((resolve) => jvm.on('close', resolve));
    this.#running = { jvm, exited: exited.finally(() => (this.#running = undefined)) };
  }

  /** Resolves once it serves. */
  async start(): Promise<Serving> {
    this.#launch();
    const { version } = await poll('ZooKeeper to serve', () => {
      if (!this.#running) throw startFailure(this.#output);
      return statusOf(this.#address);
    });
    return { address: this.#address, version };
  }

  async stop(): Promise<void> {
    this.#running?.jvm.kill('SIGKILL');
    await this.#running?.exited;
  }

  async erase(): Promise<void> {
    await this.stop();
    for (const folder of this.#dataFolders) {
      rmSync(join(folder, 'version-2'), { recursive: true, force: true });
    }
  }

  async close(): Promise<void> {
    await this.stop();
    rmSync(this.#folder, { recursive: true, force: true });
  }
}
