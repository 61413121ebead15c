export type Config = Readonly<Record<string, string | number | boolean>>;

/** Sessions from 400 ms, quick starts, and no waiting for the disk. */
const DEFAULTS: Config = {
  tickTime: 200,
  initLimit: 50,
  syncLimit: 50,
  maxSessionTimeout: 60_000,
  maxClientCnxns: 0,
  forceSync: 'no',
  preAllocSize: 1024,
  extendedTypesEnabled: true,
  'admin.enableServer': false,
  '4lw.commands.whitelist': '*',
};

/** Empty containers and expired TTL nodes are looked for once a minute by default. */
export const JVM_OPTIONS = ['-Dznode.container.checkIntervalMs=500', '-XX:+UseSerialGC'];

export function formatConfig(config: Config): string {
  return Object.entries({ ...DEFAULTS, ...config })
    .map(([key, value]) => `${key}=${value}\n`)
    .join('');
}
