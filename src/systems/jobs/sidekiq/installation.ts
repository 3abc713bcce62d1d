import type { Controls } from '../../../model/controls.ts';
import type { Facts, Observation, SystemInfo } from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import { formatCount } from '../../../text/format.ts';
import { WatchedSet } from '../../../transports/redis/collections.ts';
import { redisLeases } from '../../../transports/redis/leases.ts';
import { Backlogs } from './backlogs.ts';
import { dialects } from './dialects.ts';
import { FailureLog } from './failure-log.ts';
import { JobChanges } from './job-changes.ts';
import { JobLists } from './job-lists.ts';
import { JobSet, maxIndexed } from './job-set.ts';
import type { Keyspace } from './keyspace.ts';
import type { Namesakes } from './namesakes.ts';
import { signalRefusal } from './process.ts';
import { maxQueues, QueueReports } from './queue-reports.ts';
import { type RateReading, Rates } from './rates.ts';
import { Roster } from './roster.ts';
import { Signals } from './signals.ts';

/** How long one poll may spend on the sorted sets: long where there may be no second poll. */
const setsMs = { once: 1200, first: 100, usual: 25 };
/** How long a command waits for large sets to be read through. */
const longestReadMs = 20_000;
/** How long even a command that wants no figures waits for that. */
const longestSearchMs = 5000;
/** Sidekiq stamps its start only after the application has loaded. */
const bootMs = 300_000;

/** Everything that shares one set of Sidekiq's keys. */
export class Installation {
  readonly log: FailureLog;
  readonly id: string;
  readonly #searchUntil = performance.now() + longestSearchMs;
  readonly #roster: Roster;
  readonly #rates: Rates;
  readonly #backlogs: Backlogs;
  readonly #sets: { readonly failed: readonly JobSet[]; readonly delayed: readonly JobSet[] };
  readonly #listed: WatchedSet;
  readonly #paused: WatchedSet;
  readonly #queues: QueueReports;
  readonly #lists: JobLists;
  readonly controls: Controls;
  #failures: number | undefined;
  /** The count of failures moved in the last poll. */
  #hasFailed = false;

  constructor(
    readonly space: Keyspace,
    namesakes: Namesakes,
  ) {
    const roster = new Roster(space);
    // go-workers2 keeps its retries under a name of its own.
    const failed = [
      new JobSet(space, 'retry', 'retry'),
      new JobSet(space, 'goretry', 'retry'),
      new JobSet(space, 'dead', 'dead'),
    ];
    this.#sets = { failed, delayed: [new JobSet(space, 'schedule', 'scheduled')] };
    const lists = new JobLists(space, roster, this.#sets);
    const changes = new JobChanges(space, lists, failed);
    const signals = new Signals(space, roster);
    const leases = redisLeases(space.client, space.key('hivetop:lease:'));
    // Another operator may see this namespace alone, and so call the service by its bare tag.
    const tagOf = (service: string): string =>
      service.slice(service.startsWith(space.prefix) ? space.prefix.length : 0);
    this.log = new FailureLog(space, roster, failed, namesakes);
    this.#roster = roster;
    this.#lists = lists;
    this.#rates = new Rates(space, roster);
    this.#backlogs = new Backlogs(space);
    this.#listed = new WatchedSet(space.client, space.key('queues'), maxQueues);
    this.#paused = new WatchedSet(space.client, space.key('paused'), maxQueues);
    this.#queues = new QueueReports(this.#sets);
    this.id = `sidekiq:${space.prefix}`;
    this.controls = {
      restart: (worker) => signals.restart(worker),
      leases: {
        take: (service, holder) => leases.take(tagOf(service), holder),
        release: (service, holder) => leases.release(tagOf(service), holder),
      },
      workerActions: { quiet: (worker) => signals.quiet(worker), dump: (worker) => signals.dump(worker) },
      queues: {
        jobs: (queue, set, limit) => lists.jobs(queue, set, limit),
        detail: (queue, job) => lists.detail(queue, job),
        retry: (queue, jobs) => changes.retry(queue, jobs),
        delete: (queue, jobs) => changes.delete(queue, jobs),
      },
    };
  }

  async poll(): Promise<Observation> {
    const { space } = this;
    const roster = this.#roster;
    const sets = [...this.#sets.failed, ...this.#sets.delayed];
    const queues = this.#queues;
    const [rates, listed, paused] = await Promise.all([
      roster.refresh().then(() => this.#rates.read()),
      space.read('the list of queues', this.#listed.read()),
      space.read('which queues are paused', this.#paused.read()),
      this.#refreshSets(sets),
      this.#backlogs.refresh(),
    ]);
    queues.survey(listed, roster.live);
    const backlogs = await this.#backlogs.of(queues.names);
    this.#hasFailed = this.#failures !== undefined && rates.totals?.errors !== this.#failures;
    this.#failures = rates.totals?.errors;

    const system = this.#system();
    const isReadingSets = sets.some(({ size, isIndexed }) => size !== null && size <= maxIndexed && !isIndexed);
    const notices = [
      ...space.notices,
      ...roster.notices,
      queues.cut && `only the first ${formatCount(maxQueues)} queues are shown`,
      ...(['failed', 'delayed'] as const).map((kind) => {
        const gap = this.#sets[kind].every(({ size }) => size !== null) && this.#lists.gap(kind);
        return gap && `${kind} jobs are not counted by queue: ${gap}`;
      }),
      this.#rates.hasTooManyClasses && 'there are too many job classes to show their rates',
      space.link.once && rates.notice,
    ];
    return {
      system,
      workers: roster.workers,
      queues: queues.reports({ backlogs, paused: paused?.items ?? null, rates: rates.perSec }),
      jobClasses: rates.classes,
      totals: { jobsPerSec: rates.perSec?.jobs ?? null, errorsPerSec: rates.perSec?.errors ?? null },
      unknown: this.#unknown(rates),
      pending: pendingOf(
        // A queue may be named only by jobs in a part of the sets that is yet to be read.
        isReadingSets && performance.now() < this.#searchUntil && { kind: 'search' },
        isReadingSets
          ? { kind: 'rates', timeoutMs: longestReadMs }
          : rates.leastWindowMs !== undefined && { kind: 'rates', windowMs: rates.leastWindowMs },
        // A check or a restart needs the error ratio, and the same heartbeat shows who is really alive.
        rates.leastWindowMs !== undefined && !rates.perSec && { kind: 'workers' },
      ),
      notices: notices
        .filter(Boolean)
        .map((text) => `${system.name}${space.namespace && ` (${space.namespace})`}: ${text}.`),
      facts: this.#facts(rates),
    };
  }

  async #refreshSets(sets: readonly JobSet[]): Promise<void> {
    await Promise.all(
      sets.map((set) => {
        const budgetMs = set.isIndexed ? setsMs.usual : this.space.link.once ? setsMs.once : setsMs.first;
        return set.refresh(budgetMs, this.#hasFailed && set.state !== 'scheduled' ? 'failed' : 'none');
      }),
    );
  }

  #system(): SystemInfo {
    const beats = (this.#roster.live ?? []).map(({ beat }) => beat);
    const isLumpik = beats.length > 0 && beats.every(({ dialect }) => dialect === dialects.lumpik);
    // Sidekiq's own launcher names the process after itself. For any other, only a prompt start shows it is the same.
    const identification = beats.some((beat) => !signalRefusal(beat))
      ? { processMatch: { startLagMs: bootMs, command: 'sidekiq' } }
      : {};
    return { id: this.id, role: 'jobs', ...identification, name: isLumpik ? 'Lumpik' : 'Sidekiq' };
  }

  #unknown({ unknown }: RateReading): Observation['unknown'] {
    const rates =
      unknown ?? 'Sidekiq counts jobs for all its processes together, so only a service that is alone gets the figure.';
    const roster = this.#roster;
    return {
      jobsPerSec: rates,
      errorsPerSec: rates,
      notificationsPerSec: 'Sidekiq has no notifications.',
      cpuPercent: "Sidekiq reports no CPU. Run hivetop on the worker's machine, or the worker under hivetop run.",
      memoryBytes: 'This worker does not report its memory.',
      logs: 'Redis holds only the failures that are kept for a retry or as dead. For full logs, run the workers under Supervisord or hivetop run.',
      ...(roster.live ? {} : { workers: `The processes cannot be read: ${roster.problem}.` }),
    };
  }

  #facts({ totals }: RateReading): Facts {
    const size = (state: JobSet['state']): string => {
      const sizes = [...this.#sets.failed, ...this.#sets.delayed]
        .filter((set) => set.state === state)
        .map((set) => set.size);
      return formatCount(sizes.reduce((sum, one) => (sum === null || one === null ? null : sum + one), 0));
    };
    return {
      ...(this.space.namespace ? { Namespace: this.space.namespace } : {}),
      Processed: formatCount(totals?.jobs ?? null),
      Failed: formatCount(totals?.errors ?? null),
      Scheduled: size('scheduled'),
      Retries: size('retry'),
      Dead: size('dead'),
    };
  }
}
