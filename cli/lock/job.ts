import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { sleep } from '../../lib/support/index.js';
import { Exit, EXIT_CODES, exitCodeOf } from '../exit.js';

export const HAS_GROUPS = process.platform !== 'win32';
const STOP_SIGNALS: NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'];
const OTHER_SIGNALS: NodeJS.Signals[] = HAS_GROUPS ? ['SIGUSR1', 'SIGUSR2', 'SIGWINCH'] : [];
export const PASSED_SIGNALS = [...STOP_SIGNALS, ...OTHER_SIGNALS];
const POLL_MS = 20;

/** Tells whether any process of the group got it. Signal 0 only asks that. */
export function signalGroup(leader: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(HAS_GROUPS ? -leader : leader, signal);
  } catch {
    return false;
  }
}

/** A command in a process group of its own, so that ending it also ends what it has started. */
export class Job {
  readonly #child: ChildProcess;
  readonly #timers: NodeJS.Timeout[] = [];
  #wasToldToStop = false;
  #isStopping = false;
  #wasKilled = false;
  #hasEnded = false;

  constructor([file = '', ...args]: string[], env: NodeJS.ProcessEnv) {
    this.#child = spawn(file, args, { env, stdio: 'inherit', detached: HAS_GROUPS });
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  send(signal: NodeJS.Signals | 0): boolean {
    const { pid } = this.#child;
    if (pid === undefined || this.#hasEnded) return false;
    this.#wasToldToStop ||= signal !== 0 && STOP_SIGNALS.includes(signal);
    return signalGroup(pid, signal);
  }

  /** Sends SIGTERM the first time, and SIGKILL at the earliest of the deadlines given. */
  stop(killAfterMs: number): void {
    if (!this.#isStopping) this.send('SIGTERM');
    this.#isStopping = true;
    this.#killAfter(killAfterMs);
  }

  #killAfter(delayMs: number): void {
    const kill = (): void => {
      this.send('SIGKILL');
      this.#wasKilled = true;
    };
    if (!this.#hasEnded) this.#timers.push(setTimeout(kill, Math.max(delayMs, 0)));
  }

  /**
   * Resolves with the command's exit code. A shell that is told to stop often exits before its
   * children have, so these then get `drainMs` more.
   */
  async ended(drainMs: number): Promise<number> {
    try {
      const [code, signal] = (await once(this.#child, 'exit')) as [number | null, NodeJS.Signals];
      this.#killAfter(drainMs);
      while (this.#wasToldToStop && !this.#wasKilled && this.send(0)) await sleep(POLL_MS);
      return code ?? exitCodeOf(signal);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      const [exitCode, problem] =
        code === 'ENOENT' ? [EXIT_CODES.notFound, 'not found'] : [EXIT_CODES.cannotRun, code];
      throw new Exit(exitCode, `Cannot run ${this.#child.spawnfile}: ${problem}`);
    } finally {
      this.#hasEnded = true;
      this.#timers.forEach(clearTimeout);
    }
  }
}
