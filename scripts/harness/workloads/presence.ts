import {
  Collection,
  GroupMember,
  NodeExistsError,
  ServiceDiscovery,
  type ServiceRegistration,
} from '../../../index.js';
import { outcomeOf } from '../errors.js';
import type { Workload } from '../workload.js';
import type { WorkloadKind } from './kind.js';

export const KEPT_PLACES = ['/members', '/group', '/services/api', '/counters'];

export const presence: WorkloadKind = {
  start: stayPresent,
  places: KEPT_PLACES,
  demands: ['an ephemeral record that counted up'],
};

/** Writes one kept node of each kind. It has the same name as that of a killed predecessor. */
function stayPresent(workload: Workload): void {
  const { state, recorder, kept } = workload;
  const { name } = workload.host;
  const id = String(workload.worker);
  /** A killed predecessor's node can outlast a short time limit. */
  const ignorePredecessor = (error: unknown): undefined => {
    const { operationTimeoutMs, sessionTimeoutMs } = workload.plan;
    if (!(error instanceof NodeExistsError) || operationTimeoutMs > 10 * sessionTimeoutMs)
      throw error;
  };
  const keep = (place: string, write: (tag: string) => Promise<unknown>): void => {
    const step = async (): Promise<boolean> => {
      const tag = workload.nextTag();
      if (await write(tag).then(() => true, ignorePredecessor)) kept[place] = tag;
      return kept[place] === tag;
    };
    workload.repeat(500, step, { endsWithSuccess: true });
  };

  keep('/members', (tag) => state.setEphemeralNode(`/members/${id}`, tag));

  let member: GroupMember | undefined;
  keep('/group', async (payload) => {
    if (member && !workload.oneIn(10)) return member.setPayload(payload);
    const old = member;
    member = undefined;
    await old?.close();
    const joining = new GroupMember(state, '/group', { id, payload });
    await joining.start();
    member = joining;
  });

  const discovery = new ServiceDiscovery(state, '/services');
  let registration: ServiceRegistration | undefined;
  keep('/services/api', async (payload) => {
    if (registration && !workload.oneIn(10)) return registration.update({ payload });
    const old = registration;
    registration = undefined;
    await old?.unregister();
    registration = await discovery.register({ name: 'api', id, port: 8080, payload });
  });

  const counters = new Collection<{ process: string; count: number }>(state, '/counters', {
    ephemeral: true,
  });
  const countUp = async (): Promise<boolean> => {
    const counting = counters.update(id, (old) => ({
      process: name,
      count: old?.process === name ? old.count + 1 : 1,
    }));
    const outcome = await outcomeOf(counting, workload.client).catch(
      (error) => ignorePredecessor(error) ?? ('unknown' as const),
    );
    const record = outcome === 'applied' ? await counting : undefined;
    recorder.write({ type: 'count', outcome, count: record?.count });
    if (record) kept['/counters'] = JSON.stringify(record);
    return record !== undefined;
  };
  workload.repeat(300, countUp, { endsWithSuccess: true });
}
