import { createHash } from 'node:crypto';

/** The same seed gives the same choices. The generator is SFC32. */
export class Random {
  #a: number;
  #b: number;
  #c: number;
  #counter: number;

  constructor(seed: string) {
    const bytes = createHash('sha256').update(seed).digest();
    this.#a = bytes.readInt32BE(0);
    this.#b = bytes.readInt32BE(4);
    this.#c = bytes.readInt32BE(8);
    this.#counter = bytes.readInt32BE(12);
  }

  /** From 0 to just under 1. */
  fraction(): number {
    const result = (this.#a + this.#b + this.#counter) | 0;
    this.#counter = (this.#counter + 1) | 0;
    this.#a = this.#b ^ (this.#b >>> 9);
    this.#b = (this.#c + (this.#c << 3)) | 0;
    this.#c = (((this.#c << 21) | (this.#c >>> 11)) + result) | 0;
    return (result >>> 0) / 2 ** 32;
  }

  /** A whole number. Both ends can come up. */
  between(min: number, max: number): number {
    return min + Math.floor(this.fraction() * (max - min + 1));
  }

  /** Never true for 0. */
  oneIn(times: number): boolean {
    return times > 0 && this.fraction() * times < 1;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)] as T;
  }

  /** So many of the choices, none twice, in their own order. */
  sample<T>(choices: readonly T[], count: number): T[] {
    const left = [...choices];
    while (left.length > count) left.splice(this.between(0, left.length - 1), 1);
    return left;
  }
}
