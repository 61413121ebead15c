import * as v from 'valibot';
import { fromJson, GIVEN, parseWith, shape, STORED, toJson, wholeNumber } from '../support/json.js';

export interface UriSpec {
  readonly parts: readonly { readonly value: string; readonly variable: boolean }[];
}

/** An instance as Curator stores it. */
export interface ServiceInstance {
  readonly name: string;
  readonly id: string;
  readonly address: string | null;
  readonly port: number | null;
  readonly sslPort: number | null;
  readonly payload: unknown;
  readonly registrationTimeUTC: number;
  readonly serviceType: 'DYNAMIC' | 'STATIC' | 'PERMANENT' | 'DYNAMIC_SEQUENTIAL';
  readonly uriSpec: UriSpec | null;
  /** Providers skip an instance that is not. */
  readonly enabled: boolean;
}

/** What can be given when registering, and changed afterwards. */
export interface ServiceDetails {
  /** By default this host's IP address. */
  address?: string | null;
  port?: number | null;
  sslPort?: number | null;
  /** Java readers need to be told an object's class. For a plain map it is `java.util.HashMap`. */
  payload?: string | { readonly '@class': string; readonly [field: string]: unknown } | null;
  uriSpec?: UriSpec | null;
  enabled?: boolean;
}

export interface NewServiceInstance extends ServiceDetails {
  name: string;
  /** By default a random UUID. */
  id?: string;
}

const JAVA_CLASS = /^[\p{L}_$][\p{L}\p{N}_$]*(?:\.[\p{L}_$][\p{L}\p{N}_$]*)*$/u;
const port = v.nullish(wholeNumber(0, 65535), null);
const uriSpec = v.object({
  parts: v.array(v.object({ value: v.string(), variable: v.boolean() })),
});

const instanceSchema = shape<ServiceInstance>({
  name: v.string(),
  id: v.string(),
  address: v.nullish(v.string(), null),
  port,
  sslPort: port,
  payload: v.optional(v.unknown(), null),
  registrationTimeUTC: v.optional(wholeNumber(), 0),
  serviceType: v.nullish(
    v.picklist(['DYNAMIC', 'STATIC', 'PERMANENT', 'DYNAMIC_SEQUENTIAL']),
    'DYNAMIC',
  ),
  uriSpec: v.nullish(uriSpec, null),
  enabled: v.nullish(v.boolean(), true),
});

/** One instance that Java cannot read fails its whole query, for every instance of the service. */
const javaSafe = v.object({
  payload: v.nullable(
    v.union(
      [v.string(), v.object({ '@class': v.pipe(v.string(), v.regex(JAVA_CLASS)) })],
      'must be a string, or an object whose "@class" names a Java class such as java.util.HashMap',
    ),
  ),
});

export function checkInstance(fields: object, path: string): ServiceInstance {
  const instance = parseWith(instanceSchema, JSON.parse(toJson(fields, path)), GIVEN, path);
  parseWith(javaSafe, instance, GIVEN, path);
  return instance;
}

/** As Curator does, this leaves `enabled` out while it is true: its oldest readers refuse it. */
export function encodeInstance({ enabled, ...fields }: ServiceInstance): string {
  return JSON.stringify(enabled ? fields : { ...fields, enabled });
}

export function decodeInstance(data: Buffer, path: string): ServiceInstance {
  return parseWith(instanceSchema, fromJson(data, path), STORED, path);
}
