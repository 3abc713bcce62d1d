import { getOrAdd } from '../../../collections.ts';
import type {
  Facts,
  Observation,
  QueueObservation,
  ServiceObservation,
  SystemInfo,
} from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import { RateMeter } from '../../../rate-meter.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount, formatDuration, formatList, formatPercent, formatRate } from '../../../text/format.ts';
import type { Client } from './client.ts';
import type { TubeMeters } from './rates.ts';
import { figure, parseStats, type Stats } from './replies.ts';
import { type Reading, type Tube, TubeReader } from './tubes.ts';

const unknown: Observation['unknown'] = {
  workers: 'Beanstalkd counts the connections that watch a tube but does not name them. Add a supervisor:// source.',
  jobsPerSec:
    'A tube with no jobs and no clients vanishes with its counters. Add ?watch=TUBE,TUBE to the URL to keep it alive.',
  errorsPerSec:
    'Beanstalkd counts no failures per tube, and Laravel deletes a failed job like a finished one. ' +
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

/** When a tube's next job became ready, the tube as it last was, and when it last had no job ready. */
type NextJob = { readySince: number | null; tube: Tube | null; emptyAt: number };

function hasSameJobs(tube: Tube, before: Tube | null): boolean {
  return tube === before || (tube.puts === before?.puts && jobCounts.every((key) => tube[key] === before[key]));
}

const system: SystemInfo = { id: 'beanstalkd', name: 'Beanstalkd', role: 'jobs' };

/** Reads the server and its tubes over one connection. A restarted server means a new connection, and new meters. */
export class Poller {
  readonly #serverMeters = new Map<string, RateMeter>();
  readonly #nextJobs = new Map<string, NextJob>();
  readonly #tubes: TubeReader;
  #jobsInDefault: number | null = null;
  #defaultUsed = false;

  constructor(
    private readonly client: Client,
    private readonly meters: TubeMeters,
    private readonly watched: readonly string[],
  ) {
    this.#tubes = new TubeReader(client);
  }

  async poll(): Promise<Observation> {
    const reading = await this.#tubes.read();
    const server = reading.after;
    this.meters.add(reading);
    const facts = this.#serverFacts(reading);
    await this.#readNextJobs(reading.tubes);

    const now = Date.now();
    const queues: QueueObservation[] = [];
    const services: ServiceObservation[] = [];
    for (const [name, tube] of reading.tubes) {
      const queue = this.#describeTube(name, tube, server, now);
      if (name === 'default' && !this.#isDefaultUsed(queue, tube)) continue;
      queues.push(queue);
      services.push({
        name,
        standsInForQueue: name,
        workerCount: queue.consumers,
        metrics: { jobsPerSec: queue.jobsPerSec, loadPercent: loadPercent(queue.active, queue.consumers) },
      });
    }
    const doubted = queues.map(({ name }) => name).filter((name) => this.meters.isDoubted(name));
    const notices = [
      doubted.length > 0 &&
        `Jobs passed through tubes that vanished between two polls, so the rates of ${formatList(doubted)} ` +
          'are unknown. Add ?watch=TUBE,TUBE to the URL to keep tubes alive.',
      server.get('draining') === 'true' && 'Beanstalkd is draining: it refuses new jobs until it is restarted.',
    ].filter((notice) => notice !== false);
    const sampling = queues.some(({ name, jobsPerSec }) => jobsPerSec === null && !this.meters.isDoubted(name));
    return {
      system,
      workers: [],
      services,
      queues,
      unknown,
      pending: pendingOf(sampling && { kind: 'rates' }),
      notices,
      facts,
    };
  }

  /** A peek carries the job's whole body, so it is repeated only for a tube whose counts have moved. */
  async #readNextJobs(tubes: Reading['tubes']): Promise<void> {
    const now = Date.now();
    for (const name of this.#nextJobs.keys()) if (!tubes.has(name)) this.#nextJobs.delete(name);
    const moved: [string, NextJob][] = [];
    for (const [name, tube] of tubes) {
      const next = getOrAdd(this.#nextJobs, name, () => ({ tube: null, readySince: null, emptyAt: 0 }));
      if (tube.ready === 0) {
        next.emptyAt = now;
        next.readySince = null;
      } else if (next.readySince === null || !hasSameJobs(tube, next.tube)) moved.push([name, next]);
      next.tube = tube;
    }
    const ids = await this.client.firstJobs(
      moved.map(([name]) => name),
      'ready',
    );
    // No job has the id 0.
    await this.client.sendAll(
      ids.map((id) => `stats-job ${id ?? 0}`),
      ({ status, body }, at) => {
        const next = moved[at]?.[1] as NextJob;
        const job = parseStats(body);
        // Age runs from the put, so it includes the delay and any time spent buried or reserved.
        const waitSec = status === 'OK' ? Math.max(0, figure(job, 'age') - figure(job, 'delay')) : null;
        next.readySince = waitSec === null ? null : Math.max(Date.now() - waitSec * 1000, next.emptyAt);
      },
    );
  }

  #describeTube(name: string, tube: Tube, server: Stats, now: number): QueueObservation {
    const { arrivals, completions } = this.meters.rates(name);
    const consumers = this.#countWorkers(name, tube, server);
    const readySince = this.#nextJobs.get(name)?.readySince ?? null;
    const facts: Record<string, string> = {
      Load: formatPercent(loadPercent(tube.reserved, consumers)),
      'Blocked in reserve': formatCount(tube.blocked),
      Urgent: formatCount(tube.urgent),
    };
    if (tube.pauseLeftSec !== null) facts['Pause ends in'] = formatDuration(tube.pauseLeftSec * 1000);
    return {
      id: name,
      name,
      waiting: tube.ready,
      active: tube.reserved,
      delayed: tube.delayed,
      failed: tube.buried,
      oldestWaitSec: readySince === null ? null : Math.floor((now - readySince) / 1000),
      paused: tube.pauseLeftSec !== null,
      jobsPerSec: completions,
      errorsPerSec: null,
      arrivalsPerSec: arrivals,
      consumers,
      facts,
    };
  }

  #countWorkers(name: string, tube: Tube, server: Stats): number {
    // Every connection starts out watching `default`: producers and dashboards too, which never reserve.
    const bystanders =
      name === 'default'
        ? figure(server, 'current-connections') - figure(server, 'current-workers')
        : Number(this.watched.includes(name));
    return Math.max(tube.watching - bystanders, tube.blocked, Math.min(1, tube.reserved));
  }

  /** `default` always exists. It is shown from the first sign that somebody uses it. */
  #isDefaultUsed(queue: QueueObservation, tube: Tube): boolean {
    this.#jobsInDefault ??= tube.puts;
    this.#defaultUsed ||=
      this.watched.includes('default') || tube.puts > this.#jobsInDefault || jobCounts.some((key) => tube[key] > 0);
    return this.#defaultUsed || queue.paused === true || queue.consumers !== 0;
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
