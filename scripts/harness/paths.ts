/** The layer's root. A recipe has the same path whether it was opened by name or by hand. */
export const ROOT = '/storm';
export const LEADER = `${ROOT}/@latches/leader`;
export const QUIET_LEADER = '/quiet-leader';
export const SHARDS = `${ROOT}/@partitioners/shards`;
export const QUEUE = `${ROOT}/@queues/queue`;
export const OUTBOX = `${ROOT}/@queues/outbox`;
export const stagePath = (stage: string): string => `${ROOT}/@queues/${stage}`;
export const SCHEDULE = `${ROOT}/@schedules/schedule`;
export const JOBS = `${ROOT}/@jobs/jobs`;
export const INSTANCES = `${ROOT}/@machine-ids/ids/instances`;
