/** The first text must occur exactly once in `lib/` and `recipes/`. The second takes its place. */
export type Edit = readonly [find: string, replacement: string];

export interface PlantedBug {
  readonly edits: readonly Edit[];
  /** One of these rules must catch it. A bug that only crashes the client proves nothing. */
  readonly breaks: readonly string[];
  /** The workload for every seed, if the usual mix would take more than a minute to catch it. */
  readonly workload?: string;
}

const TWO_HOLDERS = ['overlap', 'token'];

/** Mistakes that the client could have, and that the simulation must find. */
export const PLANTED_BUGS: Readonly<Record<string, PlantedBug>> = {
  // The lease
  'lease-outlasts-session': {
    edits: [['const LEASE_SHARE = 0.8;', 'const LEASE_SHARE = 1.3;']],
    breaks: ['lease'],
  },
  'reads-renew-lease': {
    edits: [
      ['if (!byQuorum) return;', ''],
      ['lease.isRetained ? QUORUM_WRITE : PING', 'PING'],
    ],
    breaks: ['lease', ...TWO_HOLDERS],
  },
  'lease-waits-for-timer': {
    edits: [['new Lifetime([this], () => lease.check());', 'new Lifetime([this]);']],
    breaks: TWO_HOLDERS,
  },
  'lease-ignores-wall-clock': {
    edits: [[', wall - this.#confirmed.wall)', ')']],
    breaks: TWO_HOLDERS,
    workload: 'leader',
  },

  // Read-only servers
  'every-watch-reads-without-quorum': {
    edits: [['{ allowsReadOnly: false });', '{ allowsReadOnly: true });']],
    breaks: ['watch'],
    workload: 'updates',
  },
  'lost-write-is-settled-without-quorum': {
    edits: [
      [
        'this.plan.allowsReadOnly ? this.#link.readOnly?.flow : undefined',
        'this.#link.readOnly?.flow',
      ],
    ],
    breaks: ['update', 'transfer'],
    workload: 'updates',
  },

  // Fences
  'fence-checks-nothing': {
    edits: [['return nodes.#checks;', 'return [];']],
    breaks: ['fence'],
  },
  'fence-ignores-versions': {
    edits: [
      [
        '.map(({ path, version = ANY_VERSION }) =>',
        '.map(({ path }, _, __, version = ANY_VERSION) =>',
      ],
    ],
    breaks: ['fence'],
  },

  // Lost replies
  'lost-write-is-repeated': {
    edits: [
      [
        'const isUnapplied = findings.some(',
        "const isUnapplied = writes.some(({ type }) => type === 'setData') || findings.some(",
      ],
    ],
    breaks: ['update', 'transfer', 'fenced write'],
  },
  'lost-ticket-is-not-found': {
    edits: [["return connection.request({ type: 'getEphemerals', path });", 'return [];']],
    breaks: ['orphan'],
  },
  'unknown-outcome-is-refusal': {
    edits: [['this.#writesPerhapsApplied === 0) return cause;', 'true) return cause;']],
    breaks: ['update', 'transfer', 'fenced write', 'queue', 'count'],
  },

  // The pipeline
  'read-passes-writes': {
    edits: [['this.#mustFollow && this.#pipeline.isBusy', 'false']],
    breaks: ['read'],
    workload: 'programs',
  },
  'batch-passes-read': {
    edits: [['batch.addRead(entry.call.path);', '']],
    breaks: ['read'],
    workload: 'programs',
  },
  'look-settles-any-delete': {
    edits: [['if (this.#guesses.exists(step.path) !== false) return;', '']],
    breaks: ['result', 'call order'],
    workload: 'programs',
  },
  'lost-batch-is-repeated': {
    edits: [["if (!evidence) return 'not applied';", "return 'not applied';"]],
    breaks: ['once'],
    workload: 'programs',
  },
  'close-drops-writes': {
    edits: [['if (this.#unfinishedWrites > 0) await', 'if (false) await']],
    breaks: ['dropped write'],
    workload: 'programs',
  },

  // Watches
  'node-watch-dies-with-connection': {
    edits: [
      [
        "if (notice === 'recheck') this.#recheck();",
        "if (notice === 'rearm') this.#isReading = true;\nif (notice === 'recheck') this.#recheck();",
      ],
    ],
    breaks: ['watch'],
  },
  'tree-forgets-descendants': {
    edits: [['this.#retract(child);', '']],
    breaks: ['watch'],
  },

  // The queue
  'put-ignores-receipt': {
    edits: [
      [
        '{ receipt: { isStillKept } },\n  )',
        ").catch((error) => {\nif (error.name !== 'OutcomeUnknownError') throw error;\nreturn state.transaction(operations).catch(() => []);\n})",
      ],
    ],
    breaks: ['queue'],
    workload: 'queue',
  },
  'put-ignores-key': {
    edits: [["update(checkNonEmpty('key', key), 'utf16le')", 'update(String(Math.random()))']],
    breaks: ['queue'],
  },
  'unlock-hits-successor': {
    edits: [['if (!lock || lock.czxid !== this.token)', 'if (!lock)']],
    breaks: ['stolen node', ...TWO_HOLDERS],
    workload: 'queue',
  },
  'stale-ack-passes': {
    edits: [
      [
        'if (this.#settling) return Promise.reject(this.fenced(this.reason));',
        'if (this.#settling) return Promise.resolve();',
      ],
    ],
    breaks: ['queue'],
  },
  'delay-is-halved': {
    edits: [
      ['Math.floor(clock.time) + delayMs', 'Math.floor(clock.time + delayMs / 2)'],
      ['node.stat.ctime + item.delayMs', 'node.stat.ctime'],
    ],
    breaks: ['early delivery'],
  },
  'throw-has-no-backoff': {
    edits: [['this.queue.backoffMs(this.#history.attempts)', '0']],
    breaks: ['hasty retry'],
  },
  'suspect-keeps-company': {
    edits: [['const SUSPECT_CRASHES = 2;', 'const SUSPECT_CRASHES = 9;']],
    breaks: ['bystander'],
    workload: 'queue',
  },
  'last-attempt-is-withheld': {
    edits: [[': attempts >= maxAttempts;', ': attempts + 1 >= maxAttempts;']],
    breaks: ['dead letter'],
  },
  'outage-uses-up-attempts': {
    edits: [[' && failingMs >= MIN_FAILING_MS', '']],
    breaks: ['dead letter'],
    workload: 'queue',
  },
  'other-schema-rejects': {
    edits: [['if (record.isExhausted)', 'if (record.isExhausted || record.isInvalid)']],
    breaks: ['dead letter'],
    workload: 'queue',
  },
  'suspect-stops-all-queues': {
    edits: [['isSuspect && consumer && suspects.isAnyInHand', 'consumer && suspects.isAnyInHand']],
    breaks: ['stall'],
    workload: 'queue',
  },
  'queue-ignores-pause': {
    edits: [
      ['this.#watches.paused.list()) !== undefined', 'this.#watches.paused.list()) === null'],
    ],
    breaks: ['pause'],
    workload: 'queue',
  },
  'transaction-omits-ack': {
    edits: [['[...this.#claims].flatMap((claim) => claim.deletions)', '[]']],
    breaks: ['pipeline'],
  },

  // Schedules
  'skipped-times-go-uncounted': {
    edits: [['[missed.last, missed.count - 1]', '[missed.last, 0]']],
    breaks: ['due time'],
    workload: 'schedule',
  },
  'abandoned-run-is-complete': {
    edits: [['now, abandoned, { error })', "now, abandoned, 'completed')"]],
    breaks: ['due time'],
  },
  'schedule-stays-in-the-future': {
    edits: [['rewound(stored, timetable, now)', 'stored']],
    breaks: ['stall'],
    workload: 'schedule',
  },
  'backoff-delays-due-times': {
    edits: [['Math.min(retryAt, nextDueAt)', 'retryAt']],
    breaks: ['stall'],
    workload: 'schedule',
  },
  'new-timing-drops-due-times': {
    edits: [['Math.min(firstKept - 1, now)', 'now']],
    breaks: ['due time'],
    workload: 'schedule',
  },
  'schedule-ignores-pause': {
    edits: [['runs.length === 0 && !isPaused;', 'runs.length === 0;']],
    breaks: ['pause'],
    workload: 'schedule',
  },

  // Machine ids
  'machine-id-ignores-floor': {
    edits: [['new Stamper(layout, id, floor)', 'new Stamper(layout, id, 0)']],
    breaks: ['id'],
    workload: 'ids',
  },
  'machine-id-outruns-reservation': {
    edits: [['if (timestamp > this.reservedUntil) return undefined;', '']],
    breaks: ['id'],
  },

  // Directories, as release 0.2.0 had them
  'lock-directories-are-containers': {
    edits: [
      [
        "containerParents: Number(checkFlag('removeWhenEmpty', options.removeWhenEmpty)),\n    resignsOn",
        'containerParents: 1,\n    resignsOn',
      ],
    ],
    breaks: ['remade directory'],
  },

  // Running work
  'stopped-work-is-complete': {
    edits: [
      ['else if (!isCutShort) this.#conclude(outcome);', 'else if (true) this.#conclude(outcome);'],
    ],
    breaks: ['cut short'],
  },
  'loss-goes-unreported': {
    edits: [['this.plan.isUnattended && !wasAskedFor && !this.#timeout', 'false']],
    breaks: ['silent loss'],
  },
  'rerun-does-not-wait': {
    edits: [['draining.size > 0 ? draining.get(this.#subject) : undefined', 'undefined']],
    breaks: ['double run'],
    workload: 'queue',
  },
  'overrun-goes-unreported': {
    edits: [
      [
        'if (!this.owner.lifetime.isOver) this.owner.report(new OverrunError(',
        'if (false) this.owner.report(new OverrunError(',
      ],
    ],
    breaks: ['stall'],
    workload: 'schedule',
  },
  'close-does-not-drain': {
    edits: [['while (scope?.isBusy) await scope.drained();', '']],
    breaks: ['early successor'],
  },
  'drain-lets-lease-lapse': {
    edits: [
      [
        'term.onEnd(lease.hold(lapse));',
        'term.onEnd(lease.hold(lapse));\nthis.onEnd(() => lease.release(this));',
      ],
    ],
    breaks: ['unrenewed drain'],
  },
};
