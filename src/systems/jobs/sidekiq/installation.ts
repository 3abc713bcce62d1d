import { sumKnown } from '../../../collections.ts';
import type { Controls } from '../../../model/controls.ts';
import type { Observation, SystemInfo } from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import { formatCount } from '../../../text/format.ts';
import { type Listing, WatchedSet } from '../../../transports/redis/collections.ts';
import { redisLeases } from '../../../transports/redis/leases.ts';
import { BackgroundPast } from '../../kit/background-past.ts';
import { ReadSchedule } from '../../kit/read-schedule.ts';
import { dialects } from './dialects.ts';
import { errorShares } from './error-shares.ts';
import { type FailureStream, Failures } from './failures.ts';
import { jobControls } from './jobs/controls.ts';
import type { Keyspace } from './keyspace.ts';
import { readPast } from './past.ts';
import { signalRefusal } from './process.ts';
import { maxQueues, Queues } from './queues.ts';
import { type RateReading, Rates, withStoredErrors } from './rates.ts';
import { Roster } from './roster.ts';
import { markSampledLoad } from './sampled-load.ts';
import { Signals } from './signals.ts';
import { StoredSets } from './stored-sets.ts';

export const systemIdStart = 'sidekiq:';
/** Sidekiq stamps its start only after the application has loaded. */
const startLagMs = 300_000;
/** A heartbeat comes a little later than its period says, and then has to be read. */
const heartbeatSlackMs = 4000;
/** The longest that a count which does not change goes unread, unless --interval is given. */
const longestRestMs = 4000;

type Names = Listing<ReadonlySet<string>> | null;

/** Everything that shares one set of Sidekiq's keys. */
export class Installation {
  readonly id: string;
  readonly controls: Controls;
  readonly #roster: Roster;
  readonly #rates: Rates;
  readonly #failures: Failures;
  readonly #sets: StoredSets;
  readonly #queues: Queues;
  readonly #names: { queues: Names; paused: Names } = { queues: null, paused: null };
  /** The reads of what seldom changes. Each gives whether it has. */
  readonly #reads: ReadonlyMap<unknown, () => Promise<boolean>>;
  readonly #schedule: ReadSchedule<unknown>;
  #past: BackgroundPast | undefined;
  #failedCount: number | undefined;

  constructor(
    readonly space: Keyspace,
    stream: FailureStream,
  ) {
    const { intervalMs } = space.link;
    const pace = { intervalMs, longestRestMs: Math.max(longestRestMs, 2 * (intervalMs ?? 0)) };
    const roster = new Roster(space);
    this.id = systemIdStart + space.prefix;
    this.#roster = roster;
    this.#rates = new Rates(space, roster);
    this.#failures = new Failures(space, roster, stream);
    this.#sets = new StoredSets(space, this.#failures.take);
    this.#queues = new Queues(space, roster, this.#sets, new ReadSchedule(pace));
    this.#schedule = new ReadSchedule(pace);
    this.#reads = new Map<unknown, () => Promise<boolean>>([
      ['queues', this.#namesReader('queues', 'the list of queues')],
      ['paused', this.#namesReader('paused', 'which queues are paused')],
      ...this.#sets.all.map((set) => [set, () => set.readSize()] as const),
    ]);
    const signals = new Signals(space, roster);
    const leases = redisLeases(space.client, space.key('hivetop:lease:'));
    // Another operator may see this namespace alone, and so call the service by its bare tag.
    const tagOf = (service: string): string =>
      service.slice(service.startsWith(space.prefix) ? space.prefix.length : 0);
    this.controls = {
      restart: (worker) => signals.restart(worker),
      leases: {
        take: (service, holder) => leases.take(tagOf(service), holder),
        release: (service, holder) => leases.release(tagOf(service), holder),
      },
      workerActions: { quiet: (worker) => signals.quiet(worker), dump: (worker) => signals.dump(worker) },
      jobs: jobControls(space, roster),
    };
  }

  async poll(): Promise<Observation> {
    const { space } = this;
    const [roster, sets, queues, names] = [this.#roster, this.#sets, this.#queues, this.#names];
    await Promise.all([
      roster.refresh(),
      this.#schedule.run(this.#reads.keys(), async (item) => (await this.#reads.get(item)?.()) ?? false),
    ]);
    const [counted] = await Promise.all([
      this.#rates.read(),
      sets.catchUp(roster.workerNow),
      queues.read(names.queues),
    ]);
    await this.#readNewFailures(counted.totals?.errors);
    // The sets may be read to their end meanwhile, and name more queues.
    const unread = sets.pending;
    await queues.readNew(names.queues);

    const failuresPerSec = this.#failures.recent.ratesByQueue(this.#rates.span(), roster.beats, space.link.now());
    const rates = withStoredErrors(counted, sumKnown(failuresPerSec.values()) ?? 0);
    const queueObservations = queues.observations(names.paused?.items ?? null, rates, failuresPerSec);
    // The times of failures are known once the sets have been read.
    if (unread.length === 0)
      this.#past ??= new BackgroundPast(space.link, () =>
        readPast(
          space,
          roster,
          sets.failed,
          queueObservations.map(({ id }) => id),
        ),
      );
    const system = this.#system();
    const notices = [
      ...space.notices,
      ...roster.notices,
      queues.cut && `only the first ${formatCount(maxQueues)} queues are shown`,
      ...sets.notices,
      this.#rates.hasTooManyClasses && 'there are too many job classes to show their rates',
      space.link.once && rates.notice,
    ];
    return {
      system,
      workers: rates.perSec?.jobs ? markSampledLoad(roster.workers, queueObservations) : roster.workers,
      services: errorShares(roster.workers, rates.perSec?.errors ?? null, failuresPerSec),
      queues: queueObservations,
      jobClasses: rates.classes,
      past: this.#past?.poll(),
      totals: { jobsPerSec: rates.perSec?.jobs ?? null, errorsPerSec: rates.perSec?.errors ?? null },
      // The counters jump at heartbeats, so the core must not make rates of them while ours are unknown.
      counters: rates.perSec && rates.totals ? { at: space.link.now(), ...rates.totals } : undefined,
      bounds: {
        ...(rates.omitsErrors && { errorsPerSec: 'atLeast' }),
        // A process that misses its heartbeats hands in no counts.
        ...(roster.workers.some(({ state }) => state === 'stuck') && {
          jobsPerSec: 'atLeast',
          errorsPerSec: 'atLeast',
        }),
        ...(roster.isPartial && { workers: 'atLeast' }),
        ...((queues.cut || !names.queues) && { queued: 'atLeast' }),
      },
      unknown: this.#unknown(rates),
      pending: pendingOf(
        ...unread,
        rates.leastWindowMs !== undefined && { kind: 'rates', windowMs: rates.leastWindowMs },
        // A check or a restart needs the error ratio, and the same heartbeat shows who is really alive.
        rates.leastWindowMs !== undefined &&
          !rates.perSec && { kind: 'workers', timeoutMs: rates.leastWindowMs + heartbeatSlackMs },
      ),
      notices: notices
        .filter(Boolean)
        .map((text) => `${system.name}${space.namespace && ` (${space.namespace})`}: ${text}.`),
      facts: {
        ...(space.namespace ? { Namespace: space.namespace } : {}),
        Processed: formatCount(rates.totals?.jobs ?? null),
        Failed: formatCount(rates.totals?.errors ?? null),
        ...sets.facts,
      },
    };
  }

  history(count: number, notice: (text: string) => void): ReturnType<Failures['history']> {
    return this.#failures.history(this.#sets.failed, count, notice);
  }

  #namesReader(name: 'queues' | 'paused', subject: string): () => Promise<boolean> {
    const set = new WatchedSet(this.space.client, this.space.key(name), maxQueues);
    return async () => {
      const before = this.#names[name];
      this.#names[name] = await this.space.read(subject, set.read());
      return this.#names[name] !== before;
    };
  }

  /** The failures that the counter has gained are needed in the same poll, to tell whose they are. */
  async #readNewFailures(count: number | undefined): Promise<void> {
    const hasMoved = count !== (this.#failedCount ?? count);
    this.#failedCount = count;
    if (hasMoved) await this.#sets.rereadFailures(this.#roster.workerNow);
  }

  #system(): SystemInfo {
    const beats = (this.#roster.live ?? []).map(({ beat }) => beat);
    const isLumpik = beats.length > 0 && beats.every(({ dialect }) => dialect === dialects.lumpik);
    // Sidekiq's own launcher names the process after itself. For any other, only a prompt start shows it is the same.
    const identification = beats.some((beat) => !signalRefusal(beat))
      ? { processMatch: { startLagMs, command: 'sidekiq' } }
      : {};
    return { id: this.id, role: 'jobs', ...identification, name: isLumpik ? 'Lumpik' : 'Sidekiq' };
  }

  #unknown({ unknown }: RateReading): Observation['unknown'] {
    const shared = 'Sidekiq counts jobs for all its processes together';
    const roster = this.#roster;
    return {
      jobsPerSec: unknown ?? `${shared}, so only a service that is alone gets the figure.`,
      errorsPerSec: unknown ?? `${shared}, and only the failures that it stores name a queue.`,
      notificationsPerSec: 'Sidekiq has no notifications.',
      cpuPercent: "Sidekiq reports no CPU. Run hivetop on the worker's machine, or add its keeper as a source.",
      memoryBytes: 'This worker does not report its memory.',
      logs: 'Redis holds only the failures that are kept for a retry or as dead. Full logs come from the log files or the keeper of the workers, as a source.',
      ...(roster.live ? {} : { workers: `The processes cannot be read: ${roster.problem}.` }),
    };
  }
}
