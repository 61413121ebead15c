import type { LoggedChange } from '../harness/history.js';
import { decodeAcl, decodeData, decodePath } from '../harness/oracle/encoding.js';
import type { Log } from './ensemble/log.js';

/** The changes of the programs' nodes. A writer is known by its address, and not by what it reports. */
export function programLogOf(log: Log, addresses: string[]): LoggedChange[] {
  return log.entries.flatMap(({ at, transaction: { zxid, changes, submission } }) =>
    changes.flatMap((change) => {
      const place = 'path' in change && decodePath(change.path);
      if (!place || change.type === 'check') return [];
      const address = submission?.caller.find(({ scheme }) => scheme === 'ip')?.id;
      return {
        at,
        zxid: String(zxid),
        worker: addresses.indexOf(address ?? ''),
        type: change.type,
        ...place,
        ...('data' in change && { data: decodeData(change.data) }),
        ...('acl' in change && { acl: decodeAcl(change.acl) }),
      };
    }),
  );
}
