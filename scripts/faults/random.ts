import { createHash } from 'node:crypto';

/** The same seed gives the same choices. */
export class Random {
  #draws = 0;

  constructor(private readonly seed: string) {}

  between(min: number, max: number): number {
    const bytes = createHash('sha256').update(`${this.seed} ${this.#draws++}`).digest();
    return min + (bytes.readUInt32BE() % (max - min + 1));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)] as T;
  }
}
