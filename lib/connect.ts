import { Client } from './client.js';
import { ConnectionError } from './errors.js';
import { ensurePath } from './operations/create.js';
import { type ConnectOptions, resolveSettings } from './settings.js';
import { abortable, withScope } from './waiting.js';

/** A client with a session, and with its chroot in place. */
export function connect(connectString: string, options: ConnectOptions): Promise<Client> {
  const client = new Client(resolveSettings(connectString, options));
  const { link, settings } = client;
  return withScope([options.signal], async (scope) => {
    const timer = setTimeout(() => {
      const limit = `within ${settings.connectTimeoutMs} ms`;
      scope.abort(new ConnectionError(`Cannot connect ${limit}: ${link.describeFailures()}`));
    }, settings.connectTimeoutMs);
    try {
      await link.open(scope.signal);
      if (settings.chroot !== '/') await abortable(ensureChroot(client), scope.signal);
      return client;
    } catch (error) {
      if (link.isOpen) void client.close();
      throw scope.signal.aborted ? scope.signal.reason : error;
    } finally {
      clearTimeout(timer);
    }
  });
}

function ensureChroot(client: Client): Promise<void> {
  return client.call('connect', '/', {}, (call) => ensurePath(client, call, '/'));
}
