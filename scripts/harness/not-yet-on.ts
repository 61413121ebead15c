/**
 * Rules of the checker that the client does not keep yet. Their findings are counted, and fail no
 * run. `--rules NAME,NAME` or `--rules all` switches them on. Delete a line once its rule is kept.
 */
export const NOT_YET_ON: readonly string[] = [
  // Running work
  'cut short',
  'early successor',
  'early abort',
  'early close',
  'late start',
  'refused in drain',
  'unrenewed drain',
  'slow close',
  'failed close',
  'odd throw',
  'shared signal',
  // The queue
  'hasty retry',
  'early redelivery',
  'bystander',
];

/** The rules that stay off, given the value of `--rules`. */
export function rulesLeftOff(switchedOn: string | undefined): string[] {
  if (switchedOn === 'all') return [];
  const names = switchedOn?.split(',') ?? [];
  const unknown = names.find((name) => !NOT_YET_ON.includes(name));
  if (unknown === undefined) return NOT_YET_ON.filter((name) => !names.includes(name));
  throw new Error(
    `--rules takes 'all' or rules that are off (${NOT_YET_ON.join(', ')}), not '${unknown}'`,
  );
}
