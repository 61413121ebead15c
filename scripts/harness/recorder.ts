import { type Grant, type Held, now, type Report } from './history.js';
import type { Host } from './host.js';

type Holding = Grant & Pick<Held, 'session' | 'scopes' | 'isDraining'>;

/** Writes a worker's history, and keeps track of what it holds. */
export class Recorder {
  readonly #samplers = new Map<() => void, string>();
  #terms = 0;

  constructor(private readonly host: Host) {}

  write(report: Report): void {
    this.host.record(report);
  }

  isObserving(resource: string): boolean {
    return [...this.#samplers.values()].includes(resource);
  }

  /** Asks each holder, or each of one resource, whether it still holds. The host decides when. */
  sample(resource?: string): void {
    for (const [sample, held] of this.#samplers) if (!resource || held === resource) sample();
  }

  /** Records for how long `isHeld` says yes, until `meanwhile` has ended. */
  async observe(
    holding: Holding,
    isHeld: () => boolean,
    meanwhile: () => Promise<unknown>,
  ): Promise<void> {
    const [term, from] = [this.#terms++, now()];
    const { resource, shared, token, session, scopes, isDraining } = holding;
    const sample = (): void => {
      const to = now();
      if (!isHeld()) return;
      this.write({
        type: 'held',
        term,
        resource,
        shared,
        token,
        session,
        scopes,
        isDraining,
        from,
        to,
      });
    };
    this.#samplers.set(sample, resource);
    sample();
    if (!isDraining) this.host.granted(holding);
    await meanwhile();
    sample();
    this.#samplers.delete(sample);
  }
}
