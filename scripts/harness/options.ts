/** The value of a command-line option that must be a whole number. */
export function wholeNumber(option: string, text: string, min: number, max = 2 ** 31): number {
  const value = /^\d+$/.test(text) ? Number(text) : NaN;
  if (value >= min && value <= max) return value;
  throw new Error(`${option} must be a whole number from ${min} to ${max}, not '${text}'`);
}
