/** The value of a command-line option that must be a whole number. */
export function wholeNumber(option: string, text: string, min: number, max = 2 ** 31): number {
  const value = /^\d+$/.test(text) ? Number(text) : NaN;
  if (value >= min && value <= max) return value;
  throw new Error(`${option} must be a whole number from ${min} to ${max}, not '${text}'`);
}

/** The names in the value of an option. Its error lists the `rare` ones apart. */
export function namesIn(
  option: string,
  list: string | undefined,
  usual: readonly string[],
  rare: readonly string[] = [],
): string[] | undefined {
  const names = list?.split(',');
  const unknown = names?.find((name) => !usual.includes(name) && !rare.includes(name));
  if (unknown === undefined) return names && [...new Set(names)];
  const also = rare.length > 0 ? `. It also takes ${rare.join(' and ')}` : '';
  throw new Error(`${option} takes some of ${usual.join(', ')}, not '${unknown}'${also}`);
}
