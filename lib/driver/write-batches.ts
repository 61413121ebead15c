import { aclBytes, type Operation, payloadBytes, type Step } from '../protocol/operations.js';
import { type Batchable, Footprint } from './footprint.js';

const MAX_WRITES = 64;
/** Beyond this size the bytes set the pace, and a batch would gain nothing. */
const MAX_BYTES = 64 * 1024;
/** More than a step's headers and open ACL, and than its result's headers and `Stat`. */
const OVERHEAD_BYTES = 96;
/** After a refusal, batches grow by one write for this many that are accepted. */
const ACCEPTED_PER_GROWTH = 4;

interface Queued extends Batchable {
  /** With the server's paths. */
  readonly operation: Operation;
}

export function stepsOf(write: Operation): readonly Step[] {
  return write.type === 'multi' ? write.steps : [write as Step];
}

/**
 * Gathers adjacent writes for a `multi`. One refusal rolls a batch back, and its writes are sent
 * again. So until it is answered, a request that must not overtake it waits here, with all behind.
 */
export class WriteBatches<T extends Queued> {
  readonly #maxBytes: number;
  readonly #unanswered = new Footprint();
  #queue: T[] = [];
  #limit = MAX_WRITES;

  constructor(maxReplyBytes: number, maxRequestBytes: number) {
    this.#maxBytes = Math.min(MAX_BYTES, maxReplyBytes, maxRequestBytes) - OVERHEAD_BYTES;
  }

  /** The requests that have not left yet, oldest first. */
  get queue(): readonly T[] {
    return this.#queue;
  }

  /** Keeps a request for `takeReady`, unless it has nothing to do with any batch. */
  keeps(request: T): boolean {
    const isKept = !!request.write || this.#queue.length > 0 || this.#unanswered.precedes(request);
    if (isKept) this.#queue.push(request);
    return isKept;
  }

  remove(isRemoved: (request: T) => boolean): T[] {
    const removed = this.#queue.filter(isRemoved);
    if (removed.length > 0) this.#queue = this.#queue.filter((request) => !isRemoved(request));
    return removed;
  }

  /** What may leave now, in order. A group of several is a batch, which needs an `answered`. */
  takeReady(): T[][] {
    const waiting = this.#queue.findIndex((request) => this.#unanswered.precedes(request));
    if (waiting === 0) return [];
    const batchesFrom = this.#firstUnawaited();
    const groups: T[][] = [];
    let batch: T[] = [];
    let room = 0;
    this.#queue.splice(0, waiting < 0 ? Infinity : waiting).forEach((request, index) => {
      const bytes = request.write && index >= batchesFrom ? bytesOf(request.operation) : Infinity;
      if (bytes > room || batch.length + 1 > this.#limit) {
        groups.push((batch = []));
        room = this.#maxBytes;
      }
      batch.push(request);
      room -= bytes;
    });
    for (const group of groups) {
      if (group.length > 1) for (const { write } of group) this.#unanswered.add(write as Step);
    }
    return groups;
  }

  answered(batch: readonly T[]): void {
    for (const { write } of batch) this.#unanswered.delete(write as Step);
  }

  /** While writes keep being refused they travel alone, and so are not sent twice. */
  recordReply(writes: number, isAccepted: boolean): void {
    this.#limit = isAccepted ? Math.min(this.#limit + writes / ACCEPTED_PER_GROWTH, MAX_WRITES) : 1;
  }

  /**
   * The first place in the queue from which batching would hold up no later request. The writes before
   * it travel alone, as batching them could cost a round trip for every few requests.
   */
  #firstUnawaited(): number {
    if (this.#queue.length < 2) return this.#queue.length;
    let first = 0;
    let gathered = new Footprint();
    this.#queue.forEach((request, index) => {
      if (gathered.precedes(request)) [first, gathered] = [index, new Footprint()];
      if (request.write) gathered.add(request.write);
    });
    return first;
  }
}

/** The most that a write adds to a batch, or to its reply. */
function bytesOf(write: Operation): number {
  if (write.type === 'multi') return write.steps.reduce((sum, step) => sum + bytesOf(step), 0);
  const acl = write.type === 'create' ? aclBytes(write.acl) : 0;
  return OVERHEAD_BYTES + 3 * write.path.length + payloadBytes(write) + acl;
}
