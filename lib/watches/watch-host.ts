import type { Call, CallOptions } from '../session/call.js';
import type { Link } from '../session/link.js';
import type { Settings } from '../settings.js';

/** What the registry needs of the client that owns it. */
export interface WatchHost {
  readonly settings: Settings;
  readonly link: Link;
  callThroughOutages<T>(
    operation: string,
    path: string,
    options: CallOptions,
    body: (call: Call) => Promise<T>,
  ): Promise<T>;
}
