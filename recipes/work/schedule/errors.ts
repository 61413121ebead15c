import { ClusterStateError } from '../../../lib/index.js';

/**
 * Somebody has skipped a scheduled run, with {@link Schedule.skip} or {@link skipSchedule}. This is
 * the reason with which the run's signal aborts.
 *
 * @category Errors
 */
export class RunSkippedError extends ClusterStateError {
  override name = 'RunSkippedError';
  readonly code = 'RUN_SKIPPED';
}

/**
 * This process was given another timing than the process that runs the schedule, as happens during
 * a deploy that changes it. This is reported on `errors$`, and never thrown.
 *
 * @category Errors
 */
export class ScheduleMismatchError extends ClusterStateError {
  override name = 'ScheduleMismatchError';
  readonly code = 'SCHEDULE_MISMATCH';
}

/**
 * The servers' clock has gone back by more than a second. The schedule goes on from the present,
 * and does not repeat due times that ran early. This is reported on `errors$`, and never thrown.
 *
 * @category Errors
 */
export class ClockJumpError extends ClusterStateError {
  override name = 'ClockJumpError';
  readonly code = 'CLOCK_JUMP';
}
