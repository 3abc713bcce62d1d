import { compareText, getOrAdd, groupBy, sumKnown, unique } from '../../../collections.ts';
import type { Observation, QueueObservation, ServiceObservation, SystemInfo } from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount, formatDuration } from '../../../text/format.ts';
import { BackgroundPast } from '../../kit/background-past.ts';
import { Drains } from './drains.ts';
import { FailedIndex, type FailedJob } from './failed-index.ts';
import { JobClasses } from './job-classes.ts';
import type { Keyspace } from './keyspace.ts';
import { LaravelQueues, type QueueReader } from './laravel-queues.ts';
import { readPast } from './past.ts';
import { HorizonQueue, toCounters } from './queue.ts';
import { countWorkers, isServing, mostProcesses, Roster } from './roster.ts';
import { boundsOf, Services } from './services.ts';
import { MeasuredNames, mostMeasured } from './throughput.ts';
import { describePause, masterService, observeMaster, observeSupervisor } from './workers.ts';

export const systemIdStart = 'horizon ';

/** How a service or queue is shown, given the other applications on the server. */
export type Labels = { service(name: string): string; queue(name: string): string };

const byQueue = 'Horizon counts by queue, so a supervisor has rates only where it alone serves its queues';
const onItsHost = 'Horizon does not report it; run hivetop on its host, or add the source that keeps it up';
const unknown = {
  jobsPerSec: byQueue,
  errorsPerSec: byQueue,
  loadPercent: 'a reserved job does not name its worker, so load is known for a service as a whole',
  cpuPercent: onItsHost,
  memoryBytes: onItsHost,
  logs: "Horizon keeps only failures; for the workers' output, add the source that keeps it up",
};

const noCounts = { waiting: null, active: null, delayed: null, oldestWaitSec: null };
const noJobs = { waiting: 0, active: 0, delayed: 0, oldestWaitSec: 0 };

/** One application's Horizon. */
export class Installation {
  readonly system: SystemInfo;
  readonly roster: Roster;
  readonly failed: FailedIndex;
  readonly laravel: LaravelQueues;
  readonly services: Services;
  readonly drains: Drains;
  readonly queues = new Map<string, HorizonQueue>();
  readonly #measured: MeasuredNames;
  readonly #classes: JobClasses | null;
  readonly #past: BackgroundPast;
  /** When its jobs were last counted. Undefined if they cannot be. */
  #countedAt: number | undefined;
  #seesFailures = false;
  /** How far the failed jobs had been read when the queues were listed. The reading goes on between polls. */
  #progress: number | undefined;
  /** Queues in which jobs have ended that no supervisor has ever served. */
  readonly #servedByOthers = new Set<string>();
  readonly #supervised = new Set<string>();

  constructor(
    readonly space: Keyspace,
    reader: QueueReader,
    readonly labels: Labels,
  ) {
    const { link, prefix } = space;
    this.system = {
      id: systemIdStart + prefix,
      name: 'Horizon',
      role: 'jobs',
      hasOnlyPids: true,
      processMatch: { startLagMs: 5000, command: 'artisan horizon' },
      queueSystem: 'laravel',
      hidesEmptyQueues: true,
    };
    this.roster = new Roster(space);
    this.failed = new FailedIndex(space, link.needs === 'everything' || link.needs === 'health');
    this.laravel = new LaravelQueues(space, reader);
    this.services = new Services(this.roster, this.queues);
    this.drains = new Drains(space, this.roster, this.laravel);
    this.#measured = new MeasuredNames(space, 'queue');
    this.#classes = link.needs === 'everything' ? new JobClasses(space) : null;
    this.#past = new BackgroundPast(link, () => readPast(space, this.failed, this.queueNames));
  }

  get queueNames(): string[] {
    return [...this.queues.keys()];
  }

  /** A failure does not say who ran the job, so it goes to a service only if no other serves its queue. */
  serviceOf(queue: string): string {
    const [only, other] = this.services.servicesOf(queue);
    const name = only ?? (this.#servedByOthers.has(queue) ? queue : masterService);
    return this.labels.service(other === undefined ? name : masterService);
  }

  /** Reads Horizon's own keys, and gives the jobs that have failed since the last call. */
  async read(): Promise<readonly FailedJob[]> {
    const { space, roster } = this;
    const knownBefore = new Set(this.queues.values());
    const [successes, failures] = await Promise.all([
      this.#readCounts([...knownBefore]),
      space.read('its failed jobs', this.failed.read()),
      space.read('its supervisors', roster.read()),
      space.read('its measured queues', this.#measured.read()),
      this.#classes && space.read('its job classes', this.#classes.read()),
    ]);
    this.#progress = this.failed.progress;
    const served = roster.supervisors.flatMap(({ queues }) => queues);
    for (const name of served) this.#supervised.add(name);
    for (const name of [...served, ...this.#measured.names, ...this.failed.queues, ...this.laravel.rows.keys()]) {
      if (this.queues.size < mostMeasured) getOrAdd(this.queues, name, () => new HorizonQueue(space, name));
    }
    const added = await this.#readCounts([...this.queues.values()].filter((queue) => !knownBefore.has(queue)));
    this.#countedAt = successes && added ? performance.now() : undefined;
    this.#seesFailures = failures !== null;
    const failuresOf = groupBy(failures ?? [], ({ queue }) => queue);
    for (const [name, queue] of this.queues) {
      queue.count(successes?.get(queue) ?? 0, failuresOf.get(name)?.length ?? 0);
      if (this.#supervised.has(name)) this.#servedByOthers.delete(name);
      else if (queue.latest.jobs > 0) this.#servedByOthers.add(name);
    }
    this.#classes?.count(failures ?? []);
    this.services.update();
    return failures ?? [];
  }

  async sampleJobs(): Promise<void> {
    const samples = [...this.laravel.rows].map(([name, row]) => this.queues.get(name)?.sample(row));
    await Promise.all([...samples, this.drains.update()]);
  }

  observe(): Observation {
    const { roster, services, labels, failed } = this;
    // Without its failures, a count of jobs would be of successes alone.
    const at = this.#seesFailures ? this.#countedAt : undefined;
    const names = unique([...this.queues.keys(), ...this.laravel.rows.keys()]).sort(compareText);
    const rows = new Map(names.map((name) => [name, this.#observeQueue(name, at)]));
    const totals = at === undefined ? undefined : services.totals(at);
    const isCut = this.#measured.isCut || this.queues.size >= mostMeasured;
    const progress = this.#progress;
    return {
      system: this.system,
      workers: [
        ...roster.masters.map((master) => ({
          ...observeMaster(master, labels.service(masterService)),
          ...this.drains.figuresOf(master),
        })),
        ...roster.supervisors.map((supervisor) => ({
          ...observeSupervisor(supervisor, labels.service(supervisor.service), supervisor.queues.map(labels.queue)),
          ...(at !== undefined && services.figuresOf(supervisor, rows, at)),
          ...this.drains.figuresOf(supervisor),
        })),
      ],
      services: [
        ...(roster.masters.length > 0 ? [{ name: labels.service(masterService), auxiliary: true }] : []),
        ...services.observe(rows, at).map((one) => ({ ...one, name: labels.service(one.name) })),
        ...[...this.#servedByOthers].flatMap((name) => this.#observeOthers(name, rows.get(name))),
      ],
      queues: [...rows.values()],
      jobClasses: this.#classes?.observe(names.some((name) => services.triesAgain(name))),
      counters: totals?.counters,
      bounds: { ...totals?.bounds, ...(roster.isCut && { workers: 'atLeast' }), ...(isCut && { queued: 'atLeast' }) },
      unknown: {
        ...unknown,
        ...(this.#servedByOthers.size > 0 && {
          workers: 'no supervisor serves the queue, and other workers are not listed',
        }),
      },
      pending: pendingOf(
        progress !== undefined && { kind: 'search', done: progress, activity: 'reading the failed jobs' },
      ),
      past: this.#past.poll(),
      notices: [...this.space.notices, ...this.#notices(isCut)],
      facts: { 'Horizon prefix': cleanName(this.space.prefix), 'Failed jobs kept': formatCount(failed.size) },
    };
  }

  async #readCounts(queues: readonly HorizonQueue[]): Promise<Map<HorizonQueue, number> | null> {
    if (queues.length === 0) return new Map();
    const reads = queues.map(async (queue) => [queue, await queue.runtime.read()] as const);
    const counts = await this.space.read('its throughput', Promise.all(reads));
    return counts && new Map(counts);
  }

  #notices(isCut: boolean): string[] {
    const { roster } = this;
    const prefix = cleanName(this.space.prefix);
    const isDown = roster.masters.length + roster.supervisors.length === 0 && this.space.notices.length === 0;
    return [
      isDown && `Horizon (${prefix}) is not running.`,
      isCut && `Only ${formatCount(mostMeasured)} of the queues of Horizon (${prefix}) are counted.`,
      roster.isCut && `Only ${formatCount(mostProcesses)} of the supervisors of Horizon (${prefix}) are shown.`,
    ].filter((notice) => notice !== false);
  }

  #observeQueue(name: string, at: number | undefined): QueueObservation {
    const { laravel, failed, services } = this;
    const [queue, row] = [this.queues.get(name), laravel.rows.get(name)];
    const supervisors = services.supervisorsOf(name);
    const workers = sumKnown(supervisors.filter(isServing).map((one) => countWorkers(one, name))) ?? 0;
    // A plain `queue:work` may serve it, and a supervisor that has gone silent may have left its workers running.
    const isUncertain =
      supervisors.some(({ isSilent }) => isSilent) ||
      this.#servedByOthers.has(name) ||
      (!this.#supervised.has(name) && (Boolean(row?.active) || this.space.notices.length > 0));
    const meanMs = queue?.runtime.meanMs ?? null;
    return {
      ...(row ?? (laravel.prefix === null && laravel.areAllEmpty ? noJobs : noCounts)),
      id: name,
      name: this.labels.queue(name),
      failed: this.#seesFailures ? failed.countOf(name) : null,
      oldestActive: queue?.oldestActive,
      paused: supervisors.length > 0 && supervisors.every(({ isPaused }) => isPaused),
      pausedWorkers: describePause(supervisors, this.roster.masters),
      jobsPerSec: null,
      errorsPerSec: null,
      counters: queue && at !== undefined ? toCounters(queue.total, at) : undefined,
      consumers: workers === 0 && isUncertain ? null : workers,
      bounds: {
        ...row?.bounds,
        ...boundsOf(services.triesAgain(name) || failed.hasMissed ? 'atLeast' : undefined),
        ...(failed.bound && failed.countOf(name) !== null && { failed: failed.bound }),
      },
      problem: supervisors.some(({ isPaused }) => isPaused) && workers === 0 ? undefined : row?.problem,
      facts: {
        ...(row?.facts ?? { 'Its keys': 'not found in this database yet; an empty queue has none' }),
        ...(meanMs !== null && {
          'Mean runtime': meanMs < 10_000 ? `${Math.round(meanMs)} ms` : formatDuration(meanMs),
        }),
      },
    };
  }

  /** Horizon also counts the jobs of a plain `queue:work`. */
  #observeOthers(name: string, row: QueueObservation | undefined): ServiceObservation[] {
    if (!row) return [];
    const { jobsPerSec: bound } = row.bounds ?? {};
    return [
      {
        name: this.labels.service(name),
        consumersOf: row.name,
        workerCount: null,
        counters: row.counters,
        bounds: boundsOf(bound),
      },
    ];
  }
}
