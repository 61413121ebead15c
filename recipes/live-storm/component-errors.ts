import { unescape } from 'node:querystring';
import { checkNonEmpty, type WaitOptions } from '../../lib/support/index.js';
import { newestErrors } from '../storm/component-errors.js';
import type { ComponentError } from '../storm/records.js';
import { componentError } from './structs.js';
import { LiveSubtree } from './subtree.js';

const LAST_ERROR = '-last-error';

/** Escapes a component's name as Java's `URLEncoder` does, which differs from `encodeURIComponent`. */
function formEncode(component: string): string {
  const form = new URLSearchParams({ '': checkNonEmpty('A component', component) });
  return form.toString().slice('='.length);
}

const formDecode = (name: string): string => unescape(name.replaceAll('+', ' '));

/**
 * Reads Storm's `/errors`: the errors that each topology's components have reported. Get it from
 * {@link LiveStorm.errors}.
 *
 * @category A live Storm
 */
export class LiveComponentErrors extends LiveSubtree {
  /**
   * Reads a component's newest errors. Each of these disappears with the worker that reported it. A
   * record that cannot be decoded is left out, and reported on the `errors$` of the `LiveStorm`.
   *
   * @param topology The topology's id.
   * @param component The name of the spout or bolt.
   * @returns At most ten errors, newest first.
   * @throws The errors of any read: see `ClusterState`.
   */
  async list(
    topology: string,
    component: string,
    options?: WaitOptions,
  ): Promise<ComponentError[]> {
    const errors = this.recordsIn([topology, formEncode(component)], componentError);
    return newestErrors(await errors.getAll(options));
  }

  /**
   * Reads a component's last error. This record outlives its worker, so it is still there after a
   * crash.
   *
   * @param topology The topology's id.
   * @param component The name of the spout or bolt.
   * @returns The error, or `undefined` if the component has reported none.
   * @throws `ValidationError` if the record cannot be decoded.
   * @throws `UnsupportedError` if the record is compressed with zstd, and Node is older than 22.15.
   * @throws The errors of any read: see `ClusterState`.
   */
  async last(
    topology: string,
    component: string,
    options?: WaitOptions,
  ): Promise<ComponentError | undefined> {
    const errors = this.recordsIn([topology], componentError);
    return errors.get(formEncode(component) + LAST_ERROR, options);
  }

  /**
   * Reads the last error of each component that has reported one. A record that cannot be decoded
   * is left out, and reported on the `errors$` of the `LiveStorm`.
   *
   * @param topology The topology's id.
   * @returns The errors, by the component's name.
   * @throws The errors of any read: see `ClusterState`.
   */
  async lastByComponent(
    topology: string,
    options?: WaitOptions,
  ): Promise<ReadonlyMap<string, ComponentError>> {
    const errors = await this.recordsIn([topology], componentError).getAll(options);
    return new Map(
      [...errors]
        .filter(([name]) => name.endsWith(LAST_ERROR))
        .map(([name, error]) => [formDecode(name.slice(0, -LAST_ERROR.length)), error]),
    );
  }
}
