import { groupBy, type History } from '../history.js';

const MAX_IDLE_CPU_SHARE = 0.3;
const MAX_DESCRIPTOR_GROWTH = 8;
const MAX_HEAP_GROWTH_BYTES = 3_000_000;

export function* checkHealth({ entries, ending }: History): Generator<string> {
  for (const entry of entries) {
    if (entry.type === 'misleading watch') yield `watch: ${entry.process} ${entry.message}`;
    if (entry.type === 'trouble') yield `trouble: ${entry.process} ${entry.message}`;
  }
  for (const { process, idleCpuShare = 0, deafSockets = 0 } of ending.workers) {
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
