import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import net from 'node:net';
import os from 'node:os';
import timers from 'node:timers';
import timerPromises from 'node:timers/promises';
import tls from 'node:tls';
import type { Process } from './process.js';
import { Timer } from './timer.js';
import { currentProcess } from './world.js';

type Callback = (...args: unknown[]) => void;

/** In a simulated process, calls go to `simulated`. Elsewhere they go where they did. */
function replace<Owner extends object, Args extends unknown[]>(
  owner: Owner,
  name: keyof Owner,
  simulated: (process: Process, ...args: Args) => unknown,
): void {
  const real = owner[name] as (...args: Args) => unknown;
  const replacement = (...args: Args): unknown => {
    const process = currentProcess();
    return process ? simulated(process, ...args) : real.apply(owner, args);
  };
  Object.defineProperty(owner, name, { value: replacement, configurable: true, writable: true });
}

/** Makes Node's time, chance and sockets those of whichever simulated process is running. */
export function replaceBuiltIns(): void {
  replaceTimers();
  replaceClocks();
  replaceChance();
  replaceMachine();
  syncBuiltinESMExports();
}

function replaceTimers(): void {
  const bound = (callback: Callback, args: unknown[]): (() => void) =>
    args.length > 0 ? () => callback(...args) : callback;
  for (const owner of [globalThis, timers] as Pick<
    typeof timers,
    | 'setTimeout'
    | 'setInterval'
    | 'setImmediate'
    | 'clearTimeout'
    | 'clearInterval'
    | 'clearImmediate'
  >[]) {
    for (const [name, kind] of [
      ['setTimeout', 'timeout'],
      ['setInterval', 'interval'],
    ] as const) {
      replace(
        owner,
        name,
        (process, callback: Callback, ms: number, ...args: unknown[]) =>
          new Timer(process, kind, bound(callback, args), ms),
      );
    }
    replace(
      owner,
      'setImmediate',
      (process, callback: Callback, ...args: unknown[]) =>
        new Timer(process, 'immediate', bound(callback, args)),
    );
    for (const name of ['clearTimeout', 'clearInterval', 'clearImmediate'] as const) {
      replace(owner, name, (_, timer?: Timer) => void timer?.close());
    }
  }
  replace(timerPromises, 'setTimeout', sleep);
  replace(
    timerPromises,
    'setImmediate',
    (process, value: unknown) =>
      new Promise((resolve) => new Timer(process, 'immediate', () => resolve(value))),
  );
  replace(AbortSignal, 'timeout', (process, ms: number) => {
    const controller = new AbortController();
    const abort = (): void => controller.abort(new DOMException('Timed out', 'TimeoutError'));
    new Timer(process, 'timeout', abort, ms).unref();
    return controller.signal;
  });
}

function sleep(
  process: Process,
  ms: number,
  value?: unknown,
  { signal, ref = true }: { signal?: AbortSignal; ref?: boolean } = {},
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const abort = (): void => {
      timer.close();
      reject(new DOMException('Aborted', { name: 'AbortError', cause: signal?.reason }));
    };
    const wake = (): void => {
      signal?.removeEventListener('abort', abort);
      resolve(value);
    };
    const timer = new Timer(process, 'timeout', wake, ms);
    if (!ref) timer.unref();
    if (signal?.aborted) abort();
    else signal?.addEventListener('abort', abort, { once: true });
  });
}

function replaceClocks(): void {
  replace(performance, 'now', ({ clock }) => clock.monotonic());
  replace(Date, 'now', ({ clock }) => clock.wall());
  // The history's clock. The client does not read it.
  replace(process.hrtime, 'bigint', ({ clock }) => BigInt(Math.round(clock.exact() * 1e6)));
}

function replaceChance(): void {
  const bytes = ({ world }: Process, size: number): Buffer =>
    Buffer.from(Array.from({ length: size }, () => world.random.between(0, 255)));
  replace(Math, 'random', ({ world }) => world.random.fraction());
  replace(crypto, 'randomBytes', bytes);
  replace(crypto, 'randomInt', ({ world }, first: number, end?: number) =>
    end === undefined ? world.random.between(0, first - 1) : world.random.between(first, end - 1),
  );
  replace(crypto, 'randomUUID', (process) =>
    bytes(process, 16)
      .toString('hex')
      .replace(/(.{8})(.{4}).(.{3}).(.{3})/, '$1-$2-4$3-8$4-'),
  );
}

function replaceMachine(): void {
  const { pid } = process;
  Object.defineProperty(process, 'pid', { get: () => currentProcess()?.surroundings.pid ?? pid });
  replace(os, 'hostname', () => 'simulated');
  replace(process, 'emitWarning', ({ surroundings }, warning: Error | string) =>
    surroundings.onWarning(typeof warning === 'string' ? new Error(warning) : warning),
  );
  const connect = (process: Process, { port, onread }: net.TcpNetConnectOpts): unknown =>
    process.surroundings.connect(process, port).readInto(onread);
  replace(net, 'connect', connect);
  replace(net, 'createConnection', connect);
  // The servers speak no TLS, so they hang up on its first bytes.
  replace(tls, 'connect', (process, { port }: net.TcpNetConnectOpts) => {
    const socket = process.surroundings.connect(process, port);
    socket.write(Buffer.from('16030100', 'hex'));
    return socket;
  });
}
