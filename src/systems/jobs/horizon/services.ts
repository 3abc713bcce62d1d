import { getOrAdd, groupBy, sumKnown, unique } from '../../../collections.ts';
import type { Bound, Bounds, Counters } from '../../../model/metrics.ts';
import type { QueueObservation, ServiceObservation, WorkerObservation } from '../../../model/observation.ts';
import { cleanName } from '../../../text/clean.ts';
import { type Ended, type HorizonQueue, toCounters } from './queue.ts';
import { countWorkers, type Roster, type Supervisor } from './roster.ts';

/** Load is the mean of this many polls. */
const loadSamples = 5;
/** A job that has waited this long shows that no worker of its queue has been free. */
const backlogSec = 2;

type Service = {
  /** Every queue that it has been seen to serve: jobs still end there after its supervisor has left the roster. */
  readonly queues: Set<string>;
  readonly total: Ended;
  loads: number[];
  workers: number;
};

export function boundsOf(bound: Bound | undefined): Bounds {
  return bound ? { jobsPerSec: bound, errorsPerSec: bound } : {};
}

function addUp(total: Ended, parts: readonly Ended[]): Ended {
  for (const { jobs, errors } of parts) {
    total.jobs += jobs;
    total.errors += errors;
  }
  return total;
}

/** The supervisors of one name, on every host, are a service. Horizon counts by queue, so it has its queues' figures. */
export class Services {
  readonly #services = new Map<string, Service>();
  /** Of all queues that have a service. */
  readonly #total: Ended = { jobs: 0, errors: 0 };
  #byQueue = new Map<string, string[]>();
  #byName = new Map<string, Supervisor[]>();
  #supervisorsOf = new Map<string, Supervisor[]>();

  constructor(
    private readonly roster: Roster,
    private readonly queues: ReadonlyMap<string, HorizonQueue>,
  ) {}

  get names(): string[] {
    return unique([...this.#services.keys(), ...this.#byName.keys()]);
  }

  /** Call it once in each poll, after the queues have been counted. */
  update(): void {
    const { supervisors, masters } = this.roster;
    this.#byName = groupBy(supervisors, ({ service }) => service);
    this.#supervisorsOf = new Map();
    for (const supervisor of supervisors) {
      const service = getOrAdd(this.#services, supervisor.service, () => ({
        queues: new Set<string>(),
        total: { jobs: 0, errors: 0 },
        loads: [],
        workers: 0,
      }));
      for (const queue of supervisor.queues) {
        service.queues.add(queue);
        getOrAdd(this.#supervisorsOf, queue, () => []).push(supervisor);
      }
    }
    // While Horizon is down, its services are missing. Once it runs, one that it lacks has left its config.
    const isUp = masters.some((master) => !master.isSilent && master.supervisors.length > 0);
    this.#byQueue = new Map();
    for (const [name, service] of this.#services) {
      if (isUp && !this.#byName.has(name)) this.#services.delete(name);
      else for (const queue of service.queues) getOrAdd(this.#byQueue, queue, () => []).push(name);
      addUp(
        service.total,
        this.#queuesOf(service.queues).map(({ latest }) => latest),
      );
    }
    addUp(
      this.#total,
      this.#queuesOf(this.#byQueue.keys()).map(({ latest }) => latest),
    );
  }

  supervisorsOf(queue: string): readonly Supervisor[] {
    return this.#supervisorsOf.get(queue) ?? [];
  }

  servicesOf(queue: string): readonly string[] {
    return this.#byQueue.get(queue) ?? [];
  }

  /** Attempts that are tried again are counted nowhere, so its rates are lower bounds. */
  triesAgain(queue: string): boolean {
    return (
      this.queues.get(queue)?.triesAgain || this.supervisorsOf(queue).some(({ options }) => options.maxTries !== 1)
    );
  }

  /** Where services share a queue, their figures cannot be added up, and these count each job once. */
  totals(at: number): { counters: Counters; bounds: Bounds } | undefined {
    if (![...this.#byQueue.values()].some((names) => names.length > 1)) return undefined;
    const isPart = [...this.#byQueue.keys()].some((queue) => this.triesAgain(queue));
    return { counters: toCounters(this.#total, at), bounds: boundsOf(isPart ? 'atLeast' : undefined) };
  }

  /** Its queues' counts, if it alone serves them. */
  figuresOf(
    { phase, queues }: Supervisor,
    rows: ReadonlyMap<string, QueueObservation>,
    at: number,
  ): Pick<WorkerObservation, 'counters' | 'bounds' | 'busy'> | undefined {
    if (phase === 'unseen' || queues.some((queue) => this.supervisorsOf(queue).length > 1)) return undefined;
    const total = addUp(
      { jobs: 0, errors: 0 },
      this.#queuesOf(queues).map((queue) => queue.total),
    );
    const isPart = queues.some((queue) => this.triesAgain(queue));
    const busy = sumKnown(queues.map((queue) => rows.get(queue)?.active)) ?? undefined;
    return { busy, counters: toCounters(total, at), bounds: boundsOf(isPart ? 'atLeast' : undefined) };
  }

  /** Call it once in each poll. Without `at`, jobs cannot be counted. */
  observe(rows: ReadonlyMap<string, QueueObservation>, at: number | undefined): ServiceObservation[] {
    return [...this.#services].map(([name, service]) => {
      const queues = [...service.queues];
      const supervisors = this.#byName.get(name) ?? [];
      const isShared = queues.some((queue) => this.servicesOf(queue).length > 1);
      const isPart = queues.some((queue) => this.triesAgain(queue));
      const bound = isShared ? (isPart ? 'about' : 'atMost') : isPart ? 'atLeast' : undefined;
      const load = this.#load(
        service,
        queues.flatMap((queue) => rows.get(queue) ?? []),
      );
      service.workers = sumKnown(supervisors.map((one) => countWorkers(one))) || service.workers;
      return {
        name: cleanName(name),
        ...(supervisors.length === 0 && { expectedWorkers: Math.max(1, service.workers) }),
        ...(load && { metrics: { loadPercent: load.percent } }),
        ...(at !== undefined && { counters: toCounters(service.total, at) }),
        bounds: { ...boundsOf(bound), ...(load?.isSampled && { loadPercent: 'about' }) },
        facts: { Supervisors: String(supervisors.length), Queues: cleanName(queues.join(', ')) },
      };
    });
  }

  /** Each reserved job holds a worker. While jobs come and go, a poll is only a sample of that. */
  #load(service: Service, rows: readonly QueueObservation[]): { percent: number; isSampled: boolean } | null {
    const serving = unique([...service.queues].flatMap((queue) => this.supervisorsOf(queue)));
    const workers = sumKnown(serving.map((one) => countWorkers(one)));
    if (!workers || rows.some(({ active }) => active === null)) return null;
    const now = Math.min(100, (100 * (sumKnown(rows.map(({ active }) => active)) ?? 0)) / workers);
    service.loads = [...service.loads, now].slice(-loadSamples);
    const percent = (sumKnown(service.loads) ?? 0) / service.loads.length;
    const isFull = percent === 100 && rows.some(({ oldestWaitSec }) => (oldestWaitSec ?? 0) >= backlogSec);
    const isIdle =
      percent === 0 &&
      this.#queuesOf(service.queues).every(({ runtime, latest }) => runtime.perSec === 0 && latest.jobs === 0);
    return { percent, isSampled: !isFull && !isIdle };
  }

  #queuesOf(names: Iterable<string>): HorizonQueue[] {
    return [...names].flatMap((name) => this.queues.get(name) ?? []);
  }
}
