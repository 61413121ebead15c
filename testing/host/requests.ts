/**
 * A kind of request, as a {@link FaultProxy} counts and matches it. `'transaction'` and
 * `'multiRead'` also carry the client's own batches of writes and reads. `'heartbeat'` is a write
 * by which the client confirms its session or does a `sync`, and no rule for another kind matches
 * it.
 *
 * @category Faults
 */
export type Operation =
  | 'create'
  | 'delete'
  | 'exists'
  | 'getData'
  | 'setData'
  | 'getAcl'
  | 'setAcl'
  | 'getChildren'
  | 'transaction'
  | 'multiRead'
  | 'addWatch'
  | 'removeWatches'
  | 'heartbeat'
  | 'other';

export interface Step {
  readonly operation: Operation;
  readonly path: string;
}

export interface Request {
  readonly operation: Operation;
  /** What a transaction or a multiRead holds. Any other request is its own single step. */
  readonly steps: readonly Step[];
}

type Field = 'buffer' | 'acl' | number;

/** By opcode: the operation, and the fields after its path. A number is a size in bytes. */
const LAYOUTS: Record<number, [Operation, ...Field[]]> = {
  1: ['create', 'buffer', 'acl', 4],
  2: ['delete', 4],
  3: ['exists', 1],
  4: ['getData', 1],
  5: ['setData', 'buffer', 4],
  6: ['getAcl'],
  7: ['setAcl', 'acl', 4],
  8: ['getChildren', 1],
  9: ['other'], // sync
  12: ['getChildren', 1],
  13: ['other', 4], // check
  15: ['create', 'buffer', 'acl', 4],
  18: ['removeWatches', 4],
  19: ['create', 'buffer', 'acl', 4],
  21: ['create', 'buffer', 'acl', 12],
  106: ['addWatch', 4],
};
const BATCHES: Record<number, Operation> = { 14: 'transaction', 22: 'multiRead' };
const HEARTBEAT = 'zk-cluster-state-heartbeat';
const UNKNOWN: Step = { operation: 'other', path: '' };

export const OPERATIONS: readonly Operation[] = [
  ...new Set(Object.values(LAYOUTS).map(([operation]) => operation)),
  ...Object.values(BATCHES),
  'heartbeat',
];

/**
 * Finds a request's kind and paths. A truncated one counts as `other`, and is left for the server
 * to refuse.
 */
export function parseRequest(frame: Buffer): Request {
  try {
    const reader = new RequestReader(frame);
    const opcode = reader.int();
    const batch = BATCHES[opcode];
    const steps = batch ? reader.batch() : [reader.step(opcode)];
    const isHeartbeat = steps.some(({ path }) => path.includes(HEARTBEAT));
    return { operation: isHeartbeat ? 'heartbeat' : (batch ?? steps[0]!.operation), steps };
  } catch {
    return { operation: 'other', steps: [UNKNOWN] };
  }
}

class RequestReader {
  readonly #frame: Buffer;
  /** Reading starts after the length and the xid. */
  #offset = 8;

  constructor(frame: Buffer) {
    this.#frame = frame;
  }

  int(): number {
    return this.#take(4).readInt32BE();
  }

  step(opcode: number): Step {
    const layout = LAYOUTS[opcode];
    if (!layout) return UNKNOWN;
    const [operation, ...fields] = layout;
    const path = this.#buffer().toString();
    for (const field of fields) this.#skip(field);
    return { operation, path };
  }

  /** Each step follows a header of its opcode, a flag that ends the list, and an error code. */
  batch(): Step[] {
    const steps: Step[] = [];
    for (let header = this.#take(9); header.readUInt8(4) === 0; header = this.#take(9)) {
      steps.push(this.step(header.readInt32BE()));
    }
    return steps;
  }

  #skip(field: Field): void {
    if (field === 'buffer') this.#buffer();
    else if (field !== 'acl') this.#take(field);
    else {
      for (let entries = this.int(); entries > 0; entries--) {
        for (const part of [4, 'buffer', 'buffer'] as const) this.#skip(part);
      }
    }
  }

  #buffer(): Buffer {
    return this.#take(Math.max(0, this.int()));
  }

  #take(length: number): Buffer {
    return this.#frame.subarray(this.#offset, (this.#offset += length));
  }
}
