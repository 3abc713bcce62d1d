import { getOrAdd } from '../../collections.ts';
import { RateMeter } from '../../fleet/rate.ts';
import { cleanName } from '../../text/clean.ts';
import { formatCount, formatDuration, formatList, formatPercent, formatRate } from '../../text/format.ts';
import type { Facts, QueueReport, Report, ServiceReport } from '../report.ts';
import type { System } from '../system.ts';
import type { Client } from './client.ts';
import type { Reading, TubeMeters } from './rates.ts';
import { figure, type Stats } from './replies.ts';

const unknown: Report['unknown'] = {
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
const jobCounts = ['current-jobs-ready', 'current-jobs-reserved', 'current-jobs-delayed', 'current-jobs-buried'];

/** When a tube's next job became ready, and the tube's counts at the time that was read. */
type NextJob = { readonly counts: string; readonly readySince: number };

/** Reads the server and its tubes over one connection. A restarted server means a new connection, and new meters. */
export class Poller {
  readonly #serverMeters = new Map<string, RateMeter>();
  #nextJobs = new Map<string, NextJob>();
  #emptyAt = new Map<string, number>();
  #jobsInDefault: number | null = null;
  #defaultUsed = false;

  constructor(
    private readonly client: Client,
    private readonly system: System,
    private readonly meters: TubeMeters,
    private readonly watched: readonly string[],
  ) {}

  async poll(): Promise<Report> {
    const reading = await this.#read();
    const server = reading.after;
    this.meters.add(reading);
    const facts = this.#serverFacts(reading);
    await this.#readNextJobs(reading.tubes);

    const queues: QueueReport[] = [];
    const services: ServiceReport[] = [];
    for (const [name, tube] of reading.tubes) {
      const queue = this.#describeTube(name, tube, server);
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
    return { system: this.system, workers: [], services, queues, unknown, sampling, notices, facts };
  }

  async #read(): Promise<Reading> {
    const names = await this.client.tubes();
    const at = performance.now();
    const [before, found, after] = await Promise.all([
      this.client.serverStats(),
      Promise.all(names.map((name) => this.client.stats('tube', name))),
      this.client.serverStats(),
    ]);
    const tubes = new Map<string, Stats>();
    names.forEach((name, index) => {
      if (found[index]) tubes.set(name, found[index]);
    });
    return { at, before, tubes, after };
  }

  /** A peek carries the job's whole body, so it is repeated only for a tube whose counts have moved. */
  async #readNextJobs(tubes: Reading['tubes']): Promise<void> {
    const nextJobs = new Map<string, NextJob>();
    const emptyAt = new Map<string, number>();
    const reads = [...tubes].map(async ([name, tube]) => {
      const isEmpty = figure(tube, 'current-jobs-ready') === 0;
      const lastEmptyAt = isEmpty ? Date.now() : (this.#emptyAt.get(name) ?? 0);
      emptyAt.set(name, lastEmptyAt);
      if (isEmpty) return;
      const counts = ['total-jobs', ...jobCounts].map((key) => tube.get(key)).join();
      const known = this.#nextJobs.get(name);
      if (known?.counts === counts) return void nextJobs.set(name, known);
      const id = await this.client.firstJob(name, 'ready');
      const job = id === null ? null : await this.client.stats('job', id);
      if (!job) return;
      // Age runs from the put, so it includes the delay and any time spent buried or reserved.
      const waitSec = Math.max(0, figure(job, 'age') - figure(job, 'delay'));
      nextJobs.set(name, { counts, readySince: Math.max(Date.now() - waitSec * 1000, lastEmptyAt) });
    });
    await Promise.all(reads);
    this.#nextJobs = nextJobs;
    this.#emptyAt = emptyAt;
  }

  #describeTube(name: string, tube: Stats, server: Stats): QueueReport {
    const { arrivals, completions } = this.meters.rates(name);
    const active = figure(tube, 'current-jobs-reserved');
    const consumers = this.#countWorkers(name, tube, server);
    const nextJob = this.#nextJobs.get(name);
    const paused = figure(tube, 'pause') > 0;
    return {
      id: name,
      name,
      waiting: figure(tube, 'current-jobs-ready'),
      active,
      delayed: figure(tube, 'current-jobs-delayed'),
      failed: figure(tube, 'current-jobs-buried'),
      oldestWaitSec: nextJob ? Math.floor((Date.now() - nextJob.readySince) / 1000) : null,
      paused,
      jobsPerSec: completions,
      errorsPerSec: null,
      arrivalsPerSec: arrivals,
      consumers,
      facts: {
        Load: formatPercent(loadPercent(active, consumers)),
        'Blocked in reserve': formatCount(figure(tube, 'current-waiting')),
        Urgent: formatCount(figure(tube, 'current-jobs-urgent')),
        ...(paused && { 'Pause ends in': formatDuration(figure(tube, 'pause-time-left') * 1000) }),
      },
    };
  }

  #countWorkers(name: string, tube: Stats, server: Stats): number {
    // Every connection starts out watching `default`: producers and dashboards too, which never reserve.
    const bystanders =
      name === 'default'
        ? figure(server, 'current-connections') - figure(server, 'current-workers')
        : Number(this.watched.includes(name));
    const holders = Math.min(1, figure(tube, 'current-jobs-reserved'));
    return Math.max(figure(tube, 'current-watching') - bystanders, figure(tube, 'current-waiting'), holders);
  }

  /** `default` always exists. It is shown from the first sign that somebody uses it. */
  #isDefaultUsed(queue: QueueReport, tube: Stats): boolean {
    this.#jobsInDefault ??= figure(tube, 'total-jobs');
    this.#defaultUsed ||=
      this.watched.includes('default') ||
      figure(tube, 'total-jobs') > this.#jobsInDefault ||
      jobCounts.some((key) => figure(tube, key) > 0);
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
