import { checkOptions, childPath, normalizePath, refuse } from '../../../lib/support/index.js';
import type { SnowflakeLayout } from '../layout.js';

/**
 * The option that shares a namespace of machine ids with JVM services that use CosId. With `true`
 * or an object, new ids are taken from CosId's counter, `<root>/<namespace>/__counter`, so that no
 * machine id is used by both sides. Give the same layout as the JVMs have: nothing can check that.
 *
 * @category CosId
 */
export type CosIdOption =
  | boolean
  | {
      /** The path of CosId's namespaces, below this client's chroot. Default `/cosid`. */
      root?: string;
    };

/**
 * Returns the path of CosId's counter, or `undefined` if the namespace is not shared with CosId. The
 * namespace's name is not escaped, because CosId does not escape it.
 */
export function counterPathOf(namespace: string, option: CosIdOption = false): string | undefined {
  if (option === false) return undefined;
  if (option !== true && typeof option !== 'object')
    refuse('cosid', 'true, false or { root }', option);
  const { root = '/cosid' } = option === true ? {} : checkOptions(option, ['root']);
  return normalizePath(childPath(normalizePath(root), `${namespace}/__counter`));
}

/**
 * Refuses an epoch that seems to be in seconds. For a layout whose unit is seconds, CosId states the
 * epoch in seconds too. Copied into our option, which is in milliseconds, that number would mean 1970.
 */
export function checkCosIdEpoch({ unit, epoch }: SnowflakeLayout): void {
  if (unit === 'seconds' && (epoch % 1000 !== 0 || (epoch > 0 && epoch < 1e10)))
    refuse('layout.epoch', "in milliseconds: CosId's epoch in seconds, times 1000", epoch);
}
