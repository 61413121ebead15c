import { type ChildProcess, fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { StormClusterState } from '../../index.js';
import { asError } from '../../lib/support/index.js';
import { startZooKeeper, type TestZooKeeper } from '../../testing/index.js';
import { preferredRuntime, SERVER_NAMES } from './runtime.js';

export const SESSION_TIMEOUT_MS = 2000;

/** A place for an example to run in. All of it is removed afterwards. */
export interface Playground {
  readonly connectString: string;
  readonly storm: StormClusterState;
  /** Aborts on Ctrl-C, and when a process dies by itself. */
  readonly signal: AbortSignal;
  /** Starts a process that can call `joinPlayground`. */
  readonly start: (module: URL, name: string) => ChildProcess;
}

export async function kill(child: ChildProcess): Promise<void> {
  if (child.exitCode !== null || child.signalCode !== null) return;
  const exited = once(child, 'exit');
  child.kill('SIGKILL');
  await exited;
}

async function startOwnServer(): Promise<TestZooKeeper> {
  const runtime = await preferredRuntime();
  console.log(`Starting ${SERVER_NAMES[runtime]}.`);
  return startZooKeeper({ runtime });
}

/** Runs `play` on the ensemble in `ZK_CONNECT`, or on a server of its own, under a new root. */
export async function inPlayground(play: (playground: Playground) => Promise<void>): Promise<void> {
  const stopped = new AbortController();
  const { signal } = stopped;
  for (const name of ['SIGINT', 'SIGTERM']) process.on(name, () => stopped.abort('interrupted'));
  try {
    const given = process.env.ZK_CONNECT;
    if (given) console.log('Using the ZooKeeper in ZK_CONNECT.');
    await using zk = given ? undefined : await startOwnServer();
    const connectString = zk?.connectString ?? given ?? '';
    const root = `/zk-cluster-state-example-${randomUUID().slice(0, 8)}`;
    await using storm = await StormClusterState.connect(connectString, { root, signal });
    console.log(`Working under ${root} on ${connectString}.`);
    const children: ChildProcess[] = [];
    const start = (module: URL, name: string): ChildProcess => {
      // In a process group of its own, so that Ctrl-C leaves the order of the clean-up to us.
      const child = fork(module, [connectString, root, name], { detached: true });
      child.on('exit', () => child.killed || stopped.abort(new Error(`${name} has died`)));
      children.push(child);
      return child;
    };
    try {
      await play({ connectString, storm, signal, start });
    } finally {
      await Promise.all(children.map(kill));
      await storm.state.deleteNode(root, { recursive: true });
      console.log('Cleaned up.');
    }
  } catch (error) {
    const wasInterrupted = signal.reason === 'interrupted';
    if (!wasInterrupted) console.error(asError(error).message);
    process.exitCode = wasInterrupted ? 130 : 1;
  }
}

/** For a process that the playground has started. It ends when its parent does. */
export async function joinPlayground(): Promise<{ storm: StormClusterState; name: string }> {
  const [connectString = '', root, name = ''] = process.argv.slice(2);
  process.on('disconnect', () => process.exit());
  if (!process.connected) process.exit();
  const options = { root, sessionTimeoutMs: SESSION_TIMEOUT_MS };
  return { storm: await StormClusterState.connect(connectString, options), name };
}
