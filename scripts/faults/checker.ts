import { isDeepStrictEqual } from 'node:util';
import { SnowflakeLayout } from '../../index.js';
import { parentPath } from '../../lib/paths.js';
import {
  type Ending,
  groupBy,
  type History,
  MACHINE_BITS,
  SEMAPHORE_PERMITS,
  termsOf,
} from './history.js';

const MAX_IDLE_CPU_SHARE = 0.3;
const MAX_DESCRIPTOR_GROWTH = 8;
const MAX_HEAP_GROWTH_BYTES = 3_000_000;

type Findings = Generator<string>;

/** Every broken promise in a history. */
export function check(history: History): string[] {
  return [
    ...checkHolders(history),
    ...checkIds(history),
    ...checkUpdates(history),
    ...checkEnding(history.ending),
    ...checkNodes(history.ending),
    ...checkHealth(history),
  ];
}

function* checkHolders({ entries, faults }: History): Findings {
  // Ending a session from outside is a forced deletion, which no client can foresee. From then on
  // its holder may overlap with the next, and only the tokens protect.
  const expiredAt = new Map<string, number>();
  for (const { expired = [], from } of faults) {
    for (const session of expired) expiredAt.set(session, expiredAt.get(session) ?? from);
  }
  const terms = termsOf(entries)
    .map((term) => ({ ...term, to: Math.min(term.to, expiredAt.get(term.session) ?? Infinity) }))
    .filter(({ from, to }) => from <= to);
  const byResource = groupBy(terms, ({ resource }) => resource);
  for (const resource of ['leader', 'quiet-leader', 'mutex', 'rw-lock', 'semaphore']) {
    let open: typeof terms = [];
    let newest: (typeof terms)[number] | undefined;
    if (!byResource.has(resource)) yield `no progress: nobody ever held ${resource}`;
    for (const term of byResource.get(resource) ?? []) {
      open = [...open.filter(({ to }) => to > term.from), term];
      const allowed = !open.every(({ shared }) => shared)
        ? 1
        : resource === 'semaphore'
          ? SEMAPHORE_PERMITS
          : Infinity;
      if (open.length > allowed) {
        yield `overlap: ${open.map(({ process }) => process).join(' and ')} held ${resource} at ${term.from}`;
      }
      const isSameTicket = newest?.token === term.token && newest.session === term.session;
      if (newest && !isSameTicket && BigInt(term.token) <= BigInt(newest.token)) {
        yield `token: ${term.process} got ${term.token} for ${resource}, after ${newest.token}`;
      }
      if (!term.shared) newest = term;
    }
  }
}

/** Stricter than "no id twice": two holders must not even share a millisecond of a machine id. */
function* checkIds({ entries }: History): Findings {
  const layout = new SnowflakeLayout(undefined, MACHINE_BITS);
  const stampedBy = new Map<string, string>();
  const lastOf = new Map<string, bigint>();
  for (const entry of entries) {
    if (entry.type !== 'ids') continue;
    const holder = `${entry.process}/${entry.holder}`;
    for (const id of entry.ids.map(BigInt)) {
      const { machineId, timestamp } = layout.parse(id);
      const tick = `${timestamp} on machine id ${machineId}`;
      const other = stampedBy.get(tick) ?? holder;
      if (other !== holder) yield `id: ${other} and ${holder} both stamped ${tick}`;
      if (id <= (lastOf.get(holder) ?? -1n)) yield `id: ${holder} repeated or went back at ${id}`;
      stampedBy.set(tick, holder);
      lastOf.set(holder, id);
    }
  }
  if (stampedBy.size === 0) yield 'no progress: no id was issued';
}

function* checkUpdates({ entries, ending }: History): Findings {
  const stored = groupBy(ending.updateTags, String);
  for (const [tag, copies] of stored)
    if (copies.length > 1) yield `update: ${tag} was applied twice`;
  for (const entry of entries) {
    if (entry.type !== 'update' || entry.outcome === 'unknown') continue;
    if (stored.has(entry.tag) === (entry.outcome === 'applied')) continue;
    yield `update: ${entry.tag} was ${entry.outcome}, but the server says otherwise`;
  }
  if (stored.size === 0) yield 'no progress: no update was applied';
}

/** What must come right by itself, soon after the last fault. */
export function* checkEnding({ workers, server }: Ending): Findings {
  for (const resource of ['leader', 'quiet-leader'] as const) {
    const leaders = workers.filter(({ leads }) => leads.includes(resource)).length;
    if (leaders !== 1) yield `ending: ${leaders} hold ${resource}`;
  }
  for (const { process, view } of workers) {
    if (!isDeepStrictEqual(view, server))
      yield `watch: ${process} does not see what the server has`;
  }
}

/** Each worker has one node in each latch, one instance ticket and one kept node, and no other. */
export function* checkNodes({ workers, ephemerals }: Ending): Findings {
  const placeOf = (path: string): string =>
    parentPath(path).replace(/\/instances\/.*/, '/instances');
  const places = ['/leader', '/quiet-leader', '/members', '/ids/@machine-ids/ids/instances'];
  const unclaimed = new Set(ephemerals);
  for (const { process, sessions, kept } of workers) {
    for (const place of places) {
      const node = ephemerals.find(
        ({ path, owner }) => placeOf(path) === place && sessions.includes(owner),
      );
      if (node) unclaimed.delete(node);
      else yield `missing: ${process} has no node in ${place}`;
      if (node && place === '/members' && node.data !== kept) {
        yield `kept node: ${process} wrote ${kept}, and the server has ${node.data}`;
      }
    }
  }
  for (const { path } of unclaimed) yield `orphan: ${path}`;
}

function* checkHealth({ entries, ending }: History): Findings {
  for (const entry of entries) {
    if (entry.type === 'trouble') yield `trouble in ${entry.process}: ${entry.message}`;
  }
  for (const { process, idleCpuShare, deafSockets } of ending.workers) {
    if (idleCpuShare > MAX_IDLE_CPU_SHARE)
      yield `spin: idle ${process} uses ${idleCpuShare} of a core`;
    if (deafSockets > 0) yield `socket: ${deafSockets} unrelated sockets of ${process} are deaf`;
  }
  const samples = entries.filter((entry) => entry.type === 'health');
  for (const [process, all] of groupBy(samples, (sample) => sample.process)) {
    // The first third is warm-up. The least of each other third is its level between bursts.
    const third = Math.floor(all.length / 3);
    if (third < 3) continue;
    const growth = (key: 'descriptors' | 'heapBytes'): number => {
      const values = all.map((sample) => sample[key]);
      return Math.min(...values.slice(-third)) - Math.min(...values.slice(third, 2 * third));
    };
    if (growth('descriptors') > MAX_DESCRIPTOR_GROWTH)
      yield `leak: ${process} gained ${growth('descriptors')} descriptors`;
    if (growth('heapBytes') > MAX_HEAP_GROWTH_BYTES)
      yield `leak: ${process} gained ${growth('heapBytes')} bytes of heap`;
  }
}
