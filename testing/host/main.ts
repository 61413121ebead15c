// Nothing in this process imports lib/, which would slow down every start of a server.
import { type HostCall, hostObjects, type HostReply } from './protocol.js';

type Hosted = Record<string, ((...args: unknown[]) => unknown) | undefined>;

const objects: Hosted[] = [];
const classes = hostObjects as unknown as Record<string, new (...args: unknown[]) => Hosted>;

async function answer({ id, target, method, args }: HostCall): Promise<HostReply> {
  try {
    const Class = target === undefined ? classes[method] : undefined;
    if (Class) return { id, result: objects.push(new Class(...args)) - 1 };
    return { id, result: await objects[target ?? -1]?.[method]?.(...args) };
  } catch (error) {
    return { id, error: error instanceof Error ? error.message : String(error) };
  }
}

let exiting: Promise<void> | undefined;

function cleanUpAndExit(): void {
  exiting ??= Promise.allSettled(objects.map((each) => each.close?.())).then(() => process.exit());
}

process.on('message', (call: HostCall) => {
  void answer(call).then((reply) => process.send?.(reply, undefined, {}, () => {}));
});
for (const event of ['disconnect', 'SIGINT', 'SIGTERM', 'SIGHUP'])
  process.on(event, cleanUpAndExit);
process.on('uncaughtException', (error) => {
  process.emitWarning(error);
  cleanUpAndExit();
});
if (!process.connected) cleanUpAndExit();
