import { ClientProxy } from './client-proxy.js';
import { ContainerServer } from './container-server.js';
import { EmbeddedServer } from './embedded-server.js';
import { InstalledServer } from './installed-server.js';
import { PeerLinks } from './peer-links.js';
import { Ports } from './ports.js';

export const hostObjects = {
  ClientProxy,
  ContainerServer,
  EmbeddedServer,
  InstalledServer,
  PeerLinks,
  Ports,
};

export type HostObjects = typeof hostObjects;

/** Without a target, `method` names a class to construct, and the result is the new target. */
export interface HostCall {
  id: number;
  target?: number;
  method: string;
  args: unknown[];
}

export interface HostReply {
  id: number;
  result?: unknown;
  error?: string;
}
