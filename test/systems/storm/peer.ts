import { writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { startJavaPeer } from '../../support/peers.js';

/** A `LocalCluster` that keeps its files in `folder`. The caller closes it. */
export function startStorm(connectString: string, root: string, folder: string) {
  // Java then asks no name server, and knows this host only as localhost.
  const hosts = join(folder, 'hosts');
  writeFileSync(hosts, `127.0.0.1 localhost ${hostname()}\n`);
  const properties = [
    `-Djdk.net.hosts.file=${hosts}`,
    `-Djava.io.tmpdir=${folder}`,
    '-Duser.name=storm',
    '-Dlog4j.configurationFile=test/systems/storm/log4j2.xml',
    '-Dfile.encoding=UTF-8',
  ];
  const where = [...connectString.split(':'), root];
  const ask = startJavaPeer('storm', 'storm/StormPeer.java', properties, where);
  return Object.assign(async (line: string) => JSON.parse(await ask(line)), { close: ask.close });
}
