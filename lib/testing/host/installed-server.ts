import { type ChildProcess, spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { modeOf, poll } from '../four-letter-words.js';
import { findInstallation, NO_SERVER } from '../runtimes.js';
import { type Address, LOOPBACK } from './ports.js';
import { type Config, formatConfig, JVM_OPTIONS } from './server-config.js';

const MAIN_CLASS = 'org.apache.zookeeper.server.quorum.QuorumPeerMain';

/** A server in a JVM of its own, whose data outlives `stop`. */
export class InstalledServer {
  readonly #address: Address;
  readonly #folder = mkdtempSync(join(tmpdir(), 'zk-cluster-state-'));
  #running: { jvm: ChildProcess; exited: Promise<unknown> } | undefined;
  #output = '';

  constructor(port: number, config: Config, id = 0) {
    this.#address = { host: LOOPBACK, port };
    const own = { dataDir: this.#folder, clientPort: port, clientPortAddress: LOOPBACK };
    writeFileSync(join(this.#folder, 'zoo.cfg'), formatConfig({ ...own, ...config }));
    if (id > 0) writeFileSync(join(this.#folder, 'myid'), String(id));
  }

  #launch(): void {
    if (this.#running) return;
    const classPath = findInstallation();
    if (!classPath) throw new Error(NO_SERVER);
    const java = process.env.JAVA_HOME ? join(process.env.JAVA_HOME, 'bin', 'java') : 'java';
    const args = [...JVM_OPTIONS, '-cp', classPath, MAIN_CLASS, join(this.#folder, 'zoo.cfg')];
    const jvm = spawn(java, args, { stdio: ['ignore', 'pipe', 'pipe'], cwd: this.#folder });
    const record = (chunk: Buffer | Error): void => {
      this.#output = (this.#output + String(chunk)).slice(-2000);
    };
    jvm.on('error', record);
    jvm.stdout.on('data', record);
    jvm.stderr.on('data', record);
    const exited = new Promise((resolve) => jvm.on('close', resolve));
    this.#running = { jvm, exited: exited.finally(() => (this.#running = undefined)) };
  }

  /** Resolves once it serves. */
  async start(): Promise<Address> {
    this.#launch();
    await poll('ZooKeeper to serve', () => {
      if (!this.#running) throw new Error(`ZooKeeper did not start:\n${this.#output}`);
      return modeOf(this.#address);
    });
    return this.#address;
  }

  async stop(): Promise<void> {
    this.#running?.jvm.kill('SIGKILL');
    await this.#running?.exited;
  }

  async close(): Promise<void> {
    await this.stop();
    rmSync(this.#folder, { recursive: true, force: true });
  }
}
