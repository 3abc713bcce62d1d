import { getOrAdd } from '../../../collections.ts';
import type {
  Facts,
  Observation,
  QueueObservation,
  ServiceObservation,
  SystemInfo,
} from '../../../model/observation.ts';
import { RateMeter } from '../../../rate-meter.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount, formatDuration, formatList, formatPercent, formatRate } from '../../../text/format.ts';
import { type NextJob, OldestWait } from '../../kit/oldest-wait.ts';
import { ReadSchedule } from '../../kit/read-schedule.ts';
import type { Client } from './client.ts';
import type { TubeCounters } from './counters.ts';
import { figure } from './replies.ts';
import { type Reading, type Tube, TubeReader } from './tubes.ts';
import { WorkerCounter } from './workers.ts';

const unknown: Observation['unknown'] = {
  workers:
    'Beanstalkd counts the connections that watch a tube, and a worker with several tubes may be watching another. ' +
    'Add a supervisor:// source.',
  jobsPerSec:
    'A tube with no jobs and no clients vanishes with its counters. Add ?watch=TUBE,TUBE to the URL to keep it alive.',
  errorsPerSec:
    'A tube shows only burials, and Laravel deletes a failed job like a finished one. ' +
    'Add a supervisor:// source to count them in the output of the workers.',
  loadPercent: 'Load is reserved jobs per worker, and no worker watches this tube.',
  cpuPercent: 'Beanstalkd knows nothing of the processes of its workers. Add a supervisor:// source.',
  memoryBytes: 'Beanstalkd knows nothing of the processes of its workers. Add a supervisor:// source.',
};

const serverRates = {
  'Arrivals/s': 'total-jobs',
  'Completions/s': 'cmd-delete',
  'Releases/s': 'cmd-release',
  'Burials/s': 'cmd-bury',
  'Timeouts/s': 'job-timeouts',
};
const serverCounts = {
  Ready: 'current-jobs-ready',
  Reserved: 'current-jobs-reserved',
  Delayed: 'current-jobs-delayed',
  Buried: 'current-jobs-buried',
  'Jobs since start': 'total-jobs',
  Connections: 'current-connections',
  Producers: 'current-producers',
  Workers: 'current-workers',
};
const jobCounts = ['ready', 'reserved', 'delayed', 'buried'] as const;

/** `peekedAt` is the tube as it was when its next job was last looked at. */
type TubeWait = { readonly wait: OldestWait; peekedAt?: Tube };

function hasSameJobs(tube: Tube, before: Tube | undefined): boolean {
  return tube === before || (tube.puts === before?.puts && jobCounts.every((key) => tube[key] === before[key]));
}

const system: SystemInfo = { id: 'beanstalkd', name: 'Beanstalkd', role: 'jobs' };

/** Reads the server and its tubes over one connection. A restarted server means a new connection, and a new poller. */
export class Poller {
  readonly #serverMeters = new Map<string, RateMeter>();
  /** A peek carries the job's whole body, so it is seldom repeated for a tube whose counts stand still. */
  readonly #peeks = new ReadSchedule<string>({ longestRestMs: 60_000 });
  readonly #tubes: TubeReader;
  readonly #workers: WorkerCounter;
  #waits = new Map<string, TubeWait>();
  #earlier: Reading['tubes'] = new Map();
  #jobsInDefault: number | null = null;
  #defaultUsed = false;

  constructor(
    private readonly client: Client,
    private readonly counters: TubeCounters,
    private readonly watched: readonly string[],
  ) {
    this.#tubes = new TubeReader(client);
    this.#workers = new WorkerCounter(watched);
  }

  async poll(): Promise<Observation> {
    const askedAt = Date.now();
    const reading = await this.#tubes.read();
    this.counters.add(reading);
    await this.#readWaits(reading.tubes, askedAt);
    const now = Date.now();
    this.#workers.add(reading, now);

    const queues: QueueObservation[] = [];
    const services: ServiceObservation[] = [];
    for (const [name, tube] of reading.tubes) {
      const queue = this.#describeTube(name, tube, now);
      if (name === 'default' && !this.#isDefaultUsed(queue, tube)) continue;
      const { active, consumers, counters, errorsPerSec, bounds } = queue;
      // Load is a sample, and holds for longer only while nothing moves or jobs have to wait.
      const isSteady = tube === this.#earlier.get(name) || (tube.blocked === 0 && (queue.oldestWaitSec ?? 0) >= 2);
      queues.push(queue);
      services.push({
        name,
        consumersOf: name,
        workerCount: consumers,
        counters: counters && { at: counters.at, jobs: counters.jobs },
        metrics: {
          jobsPerSec: null,
          loadPercent: loadPercent(active, consumers),
          ...(errorsPerSec !== null && { errorsPerSec }),
        },
        bounds: {
          loadPercent: consumers && !isSteady ? 'about' : undefined,
          jobsPerSec: bounds?.jobsPerSec,
          errorsPerSec: bounds?.errorsPerSec,
          workers: bounds?.consumers,
        },
      });
    }
    this.#earlier = reading.tubes;
    const vanishing = queues.map(({ name }) => name).filter((name) => this.counters.isDistrusted(name));
    const notices = [
      vanishing.length > 0 &&
        `Jobs passed through tubes that vanished between two polls, so the rates of ${formatList(vanishing)} ` +
          'are unknown. Add ?watch=TUBE,TUBE to the URL to keep tubes alive.',
      reading.after.get('draining') === 'true' && 'Beanstalkd is draining: it refuses new jobs until it is restarted.',
    ].filter((notice) => notice !== false);
    return { system, workers: [], services, queues, unknown, notices, facts: this.#serverFacts(reading) };
  }

  async #readWaits(tubes: Reading['tubes'], askedAt: number): Promise<void> {
    const before = this.#waits;
    this.#waits = new Map([...tubes.keys()].map((name) => [name, before.get(name) ?? { wait: new OldestWait() }]));
    const update = async (name: string): Promise<boolean> => {
      const [tube, state] = [tubes.get(name) as Tube, this.#waits.get(name) as TubeWait];
      state.peekedAt = tube;
      await state.wait.update(tube.ready, askedAt, () => this.#peek(name));
      return state.wait.next === null;
    };
    const filled: string[] = [];
    for (const [name, tube] of tubes) {
      if (tube.ready === 0) await update(name);
      else if (filled.push(name) && !hasSameJobs(tube, this.#waits.get(name)?.peekedAt)) this.#peeks.wake(name);
    }
    await this.#peeks.run(filled, update);
  }

  async #peek(tube: string): Promise<NextJob | null> {
    // Using a tube keeps it alive, so it is let go at once.
    const commands = [`use ${tube}`, 'peek-ready', 'use default'];
    const [, next] = await this.client.sendAll(commands, ({ id, bytes }) => ({ id, bytes }));
    const job = next?.id ? await this.client.stats('job', next.id) : null;
    if (!job) return null;
    // Age runs from the put, so it includes the delay and any time spent buried or reserved.
    const waitedSec = Math.max(0, figure(job, 'age') - figure(job, 'delay'));
    const bound = figure(job, 'reserves') > 0 ? 'atMost' : undefined;
    return { readySince: Date.now() - waitedSec * 1000, bound, bytes: next?.bytes };
  }

  #describeTube(name: string, tube: Tube, now: number): QueueObservation {
    const { wait, peekedAt } = this.#waits.get(name) as TubeWait;
    const { sec, bound } = wait.at(now);
    // Where its turn for a peek has not come, a later job may be the next by now.
    const waitBound = sec && (bound ?? (hasSameJobs(tube, peekedAt) ? undefined : 'atMost'));
    const consumers = this.#workers.count(name, tube, now - (sec ?? 0) * 1000);
    const { errorsPerSec, counters, bounds } = this.counters.ratesOf(name, tube, consumers !== 0);
    return {
      id: name,
      name,
      waiting: tube.ready,
      active: tube.reserved,
      delayed: tube.delayed,
      failed: tube.buried,
      oldestWaitSec: sec && Math.floor(sec),
      paused: tube.pauseLeftSec !== null,
      jobsPerSec: null,
      errorsPerSec,
      arrivalsPerSec: null,
      counters,
      consumers,
      bounds: {
        ...bounds,
        ...(waitBound && { oldestWaitSec: waitBound }),
        ...(consumers && this.#workers.isPartial && { consumers: 'atLeast' }),
      },
      facts: {
        Load: formatPercent(loadPercent(tube.reserved, consumers)),
        'Blocked in reserve': formatCount(tube.blocked),
        Urgent: formatCount(tube.urgent),
        ...(tube.pauseLeftSec !== null && { 'Pause ends in': formatDuration(tube.pauseLeftSec * 1000) }),
      },
    };
  }

  /** `default` always exists. It is shown from the first sign that somebody uses it. */
  #isDefaultUsed(queue: QueueObservation, tube: Tube): boolean {
    this.#jobsInDefault ??= tube.puts;
    this.#defaultUsed ||=
      this.watched.includes('default') || tube.puts > this.#jobsInDefault || jobCounts.some((key) => tube[key] > 0);
    return this.#defaultUsed || queue.paused === true || Boolean(queue.consumers);
  }

  #serverFacts({ after: server, at }: Reading): Facts {
    const rate = (key: string, total: number): number | null =>
      getOrAdd(this.#serverMeters, key, () => new RateMeter()).add(total, at);
    const cpuSec = figure(server, 'rusage-utime') + figure(server, 'rusage-stime');
    return Object.fromEntries([
      ['Version', cleanName(server.get('version') ?? '-')],
      ['Uptime', formatDuration(figure(server, 'uptime') * 1000)],
      ['Server CPU', formatPercent(rate('cpu', cpuSec * 100))],
      ...Object.entries(serverCounts).map(([label, key]) => [label, formatCount(figure(server, key))]),
      ...Object.entries(serverRates).map(([label, key]) => [label, formatRate(rate(key, figure(server, key)))]),
    ]);
  }
}

/** Workers that poll are never counted as waiting, so load is taken from the jobs that they hold. */
function loadPercent(reserved: number | null, workers: number | null): number | null {
  return reserved === null || !workers ? null : Math.min(100, (reserved * 100) / workers);
}
