import { type Host, parseConnectString } from '../protocol/connect-string.js';

const HOST = /^(?:\[[^\]]*\]|[^:]*)(?=:)/;
const WILDCARD = /^(?:0\.0\.0\.0|\[[0:]+\])$/;
const LOOPBACK = /^(?:localhost\.?|127\.[\d.]+|[0:]+:1)$/i;

/**
 * Where a client may reach the members in the data of `/zookeeper/config`. A standalone server lists
 * none, and a static configuration lists them without their client ports.
 */
export function parseMembers(config: string, seeds: readonly Host[], usesTls: boolean): Host[] {
  const tlsPort = usesTls ? seeds[0]?.port : undefined;
  const addresses = [...config.matchAll(/^server\.\d+=(.*)/gm)].flatMap(([, member = '']) =>
    clientAddresses(member, tlsPort),
  );
  // Seen from another machine, a member's loopback address could be some other ensemble.
  const isLocal = seeds.some(({ name }) => LOOPBACK.test(name));
  return [...new Set(addresses)]
    .flatMap((address) => parseConnectString(address).hosts)
    .filter(({ name }) => isLocal || !LOOPBACK.test(name));
}

/**
 * A member is `<peer>[|<peer>…][;[<plain>][;<secure>]]`, where a peer is `host:port:port[:role]` and
 * the other two are `[host:]port`. A client port on every interface is reached by the peers' hosts.
 */
function clientAddresses(member: string, tlsPort: number | undefined): string[] {
  const [peers = '', plain = '', secure = ''] = member.split(';');
  const peerHosts = peers.split('|').flatMap(hostOf);
  if (tlsPort !== undefined && !secure) {
    // The secure port is not listed, and need not be bound where the plain one is.
    return [...hostOf(plain), ...peerHosts].map((host) => `${host}:${tlsPort}`);
  }
  const listed = tlsPort === undefined ? plain : secure;
  if (!listed) return [];
  if (hostOf(listed).length > 0) return [listed];
  return peerHosts.map((host) => `${host}:${listed.split(':').at(-1)}`);
}

/** Nothing for a bare port, or for a wildcard. */
function hostOf(address: string): string[] {
  const host = HOST.exec(address)?.[0];
  return host && !WILDCARD.test(host) ? [host] : [];
}
