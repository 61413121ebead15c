import * as v from 'valibot';
import { InvalidDataError } from '../../lib/errors.js';
import { fromJson, parseWith, shape, STORED, wholeNumber } from '../support/json.js';
import type { LayoutFields } from './layout.js';
import type { Slot } from './slot.js';

const VERSION = 1;

export interface Format<T> {
  encode(value: T): string;
  decode(data: Buffer, path: string): T;
}

/** JSON with a version `v`. A later version is refused, as its fields may mean something else. */
export function versioned<T extends object>(schema: v.GenericSchema<unknown, T>): Format<T> {
  return {
    encode: (value) => JSON.stringify({ v: VERSION, ...value }),
    decode(data, path) {
      const json = parseWith(v.looseObject({ v: v.number() }), fromJson(data, path), STORED, path);
      const { v: version, ...fields } = json;
      if (version === VERSION) return parseWith(schema, fields, STORED, path);
      throw new InvalidDataError(
        `${path} has format ${version}, and this release reads ${VERSION}`,
        {
          path,
        },
      );
    },
  };
}

export const layoutFormat = versioned(
  shape<LayoutFields>({
    unit: v.picklist(['milliseconds', 'seconds']),
    epoch: wholeNumber(),
    timestampBits: wholeNumber(),
    machineBits: wholeNumber(),
    sequenceBits: wholeNumber(),
  }),
);

export const slotFormat = versioned(
  shape<Slot>({
    instanceId: v.nullable(v.string()),
    stable: v.boolean(),
    forever: v.boolean(),
    incarnation: v.string(),
    reservedUntil: wholeNumber(),
    released: v.boolean(),
  }),
);

export const ownerFormat = versioned(shape<{ machineId: number }>({ machineId: wholeNumber() }));
