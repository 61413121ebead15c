import { checkChoice } from '../../lib/support/index.js';
import { availableRuntimes, type Runtime } from '../../testing/index.js';

export const SERVER_NAMES: Record<Runtime, string> = {
  container: 'ZooKeeper in a container',
  installed: 'the installed ZooKeeper',
  embedded: 'the embedded server, a stand-in for ZooKeeper that needs only Node',
};

/** The one in `ZK_TEST_RUNTIME`, else a real one if this machine has one. Nothing is installed. */
export async function preferredRuntime(): Promise<Runtime> {
  const asked = process.env.ZK_TEST_RUNTIME as Runtime | undefined;
  if (asked) return checkChoice('ZK_TEST_RUNTIME', asked, Object.keys(SERVER_NAMES) as Runtime[]);
  return (await availableRuntimes())[0] ?? 'embedded';
}
