import { hostname } from 'node:os';
import { getOrAdd, groupBy, sumKnown } from '../../../collections.ts';
import type {
  Facts,
  JobClassObservation,
  Observation,
  ServiceObservation,
  SystemInfo,
  WorkerObservation,
} from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import { RateMeter } from '../../../rate-meter.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatBytes, formatCount, formatPercent, formatRate } from '../../../text/format.ts';
import { asAmount, asName, type Fields } from '../../../text/wire.ts';
import type { Instance } from './instances.ts';
import { type Listener, replyWaitMs, type Traffic } from './listener.ts';
import type { LocalPids } from './local-pids.ts';
import type { Roster } from './roster.ts';
import type { StatsReader } from './stats.ts';

const unknown: Observation['unknown'] = {
  errorsPerSec:
    'Errors show only in replies. Add ?listen=1 to the URL to copy all traffic. ' +
    'They stay unknown where replies are not JSON, or two services share a topic.',
  loadPercent: 'Hemera sets no limit to the requests that an instance takes at once.',
  cpuPercent: 'Hemera reports no CPU. It is measured for instances on this machine that have no forks.',
  memoryBytes: 'Load hemera-stats in the service, and set its option load.process.sampleInterval.',
  logs: 'Hemera sends no logs through NATS. Add the source that keeps its processes, such as supervisor://.',
};

/** How long a service stays listed after its last instance has left. */
const lingerMs = 300_000;

export type Readers = {
  readonly stats: StatsReader;
  readonly localPids: LocalPids;
  readonly roster: Roster;
  readonly listener: Listener | null;
};

const system: SystemInfo = {
  id: 'hemera',
  name: 'Hemera',
  role: 'jobs',
  // An instance is dated by its connection, which it makes anew whenever the broker restarts.
  processMatch: { startLagMs: Number.MAX_SAFE_INTEGER },
};

/** Puts together what the monitor port, the plugins and the traffic tell. */
export class Poller {
  readonly #host = hostname();
  /** By instance, then by topic. */
  #meters = new Map<string, Map<string, RateMeter>>();
  readonly #lastSeen = new Map<string, number>();

  constructor(private readonly readers: Readers) {}

  async observe(instances: readonly Instance[], servers: readonly Fields[]): Promise<Observation[]> {
    const { stats, localPids, roster, listener } = this.readers;
    const byTopic = groupBy(
      instances.flatMap((instance) => [...instance.requests.keys()].map((topic) => ({ topic, instance }))),
      ({ topic }) => topic,
    );
    const traffic = listener?.read(new Set(byTopic.keys())) ?? new Map<string, Traffic>();
    this.#measure(instances);
    localPids.update(instances);
    await stats.update(instances);
    roster.update(instances);

    const byService = groupBy(instances, (instance) => instance.service);
    const shared = new Set(
      [...byTopic]
        .filter(([, all]) => all.some(({ instance }) => instance.service !== all[0]?.instance.service))
        .map(([topic]) => topic),
    );
    const services = [...byService].map(([name, own]) => this.#describeService(name, own, traffic, shared));
    const workers = instances.map((instance) => this.#describeInstance(instance));
    const jobClasses = [...byTopic].map(
      ([topic, all]): JobClassObservation => ({
        name: cleanName(topic),
        jobsPerSec: sumKnown(all.map(({ instance }) => this.#meters.get(instance.id)?.get(topic)?.perSec)),
        errorsPerSec: traffic.get(topic)?.errorsPerSec ?? null,
        meanMs: traffic.get(topic)?.meanMs ?? null,
      }),
    );
    const unseen = clusterNotices(servers);
    const notices = [...unseen, ...(listener?.problem ? [`Listening failed: ${cleanName(listener.problem)}`] : [])];
    return [
      {
        system,
        workers,
        services: [...services, ...this.#departed(byService)],
        jobClasses,
        unknown,
        notices,
        pending: pendingOf(roster.isSurveying && { kind: 'workers' }),
        bounds: unseen.length > 0 ? { workers: 'atLeast', jobsPerSec: 'atLeast' } : undefined,
        facts: serverFacts(servers),
      },
    ];
  }

  /** On the server's clock, so that a slow reply cannot bend a rate. */
  #measure(instances: readonly Instance[]): void {
    const kept = new Map(instances.map(({ id }) => [id, this.#meters.get(id) ?? new Map<string, RateMeter>()]));
    for (const { id, requests, readAt } of instances) {
      const meters = kept.get(id) as Map<string, RateMeter>;
      for (const [topic, total] of requests) getOrAdd(meters, topic, () => new RateMeter()).add(total, readAt);
    }
    this.#meters = kept;
  }

  #describeInstance(instance: Instance): WorkerObservation {
    const { id, cid, service, requests, notifications, readAt, ip, port, connectedAt, pendingBytes } = instance;
    const { stats, localPids, roster } = this.readers;
    const info = stats.byInstance.get(id);
    const localPid = localPids.pids.get(id);
    const { forkRole, ownForks = [] } = roster.placeOf(service, id) ?? {};
    return {
      id,
      label: `${ip} connection ${cid}`,
      service,
      host: localPid ? this.#host : ip,
      pool: null,
      pid: localPid ?? (forkRole?.role === 'fork' && forkRole.certain ? forkRole.pid : null),
      startedAt: connectedAt,
      state: 'running',
      counters: { at: readAt, jobs: sumKnown([...requests.values()]) ?? 0, notifications },
      metrics: {
        memoryBytes: info?.memoryBytes ?? null,
        // A local process is measured with its descendants, which here are workers of their own.
        ...(localPid && localPids.parents.has(localPid) && { cpuPercent: null }),
      },
      facts: {
        Connection: `${cid}, from ${ip} port ${port}`,
        'Not yet sent to it': formatBytes(pendingBytes),
        ...(info && { App: info.app }),
        ...delayFact([info?.eventLoopDelayMs]),
        ...(forkRole && forkRole.role !== 'unclear' && { Role: forkRole.role }),
        ...(ownForks.length > 0 && { 'Its forks': ownForks.join(', ') }),
      },
    };
  }

  #describeService(
    name: string,
    own: readonly Instance[],
    traffic: ReadonlyMap<string, Traffic>,
    shared: ReadonlySet<string>,
  ): ServiceObservation {
    const infos = this.readers.stats.byService.get(name) ?? [];
    const topics = [...(own[0]?.requests.keys() ?? [])];
    const heard = topics.map((topic) => (shared.has(topic) ? undefined : traffic.get(topic)));
    const memoryBytes = sumOfAll(infos.map((info) => info.memoryBytes));
    const errorsPerSec = sumOfAll(heard.map((topic) => topic?.errorsPerSec));
    const forks = this.readers.roster.forksOf(name);
    const latencies = topics.flatMap((topic) => {
      const meanMs = traffic.get(topic)?.meanMs;
      return typeof meanMs === 'number' ? [[`Mean latency of ${cleanName(topic)}`, `${formatRate(meanMs)} ms`]] : [];
    });
    const unanswered = sumOfAll(heard.map((topic) => topic?.unanswered));
    return {
      name,
      metrics: { ...(memoryBytes !== null && { memoryBytes }), ...(errorsPerSec !== null && { errorsPerSec }) },
      bounds: heard.some((topic) => topic?.isPartial) ? { errorsPerSec: 'atLeast' } : undefined,
      facts: {
        ...delayFact(infos.map((info) => info.eventLoopDelayMs)),
        ...Object.fromEntries(latencies),
        ...(unanswered !== null && { [`No reply in ${replyWaitMs / 1000} s`]: formatCount(unanswered) }),
        ...(forks !== undefined && { Forks: forks }),
      },
    };
  }

  /** A service exists only through its instances, and would otherwise vanish just when it matters. */
  #departed(present: ReadonlyMap<string, unknown>): ServiceObservation[] {
    const now = performance.now();
    for (const name of present.keys()) this.#lastSeen.set(name, now);
    for (const [name, at] of this.#lastSeen) if (now - at > lingerMs) this.#lastSeen.delete(name);
    return [...this.#lastSeen.keys()].filter((name) => !present.has(name)).map((name) => ({ name, workerCount: 0 }));
  }
}

function sumOfAll(values: readonly (number | null | undefined)[]): number | null {
  return values.every((value) => typeof value === 'number') ? sumKnown(values) : null;
}

/** The worst of them. */
function delayFact(delaysMs: readonly (number | null | undefined)[]): Facts {
  const known = delaysMs.filter((delay) => typeof delay === 'number');
  return known.length > 0 ? { 'Event-loop delay': `${formatRate(Math.max(...known))} ms` } : {};
}

function serverFacts(servers: readonly Fields[]): Facts {
  const sum = (field: string): number | null => sumKnown(servers.map((server) => asAmount(server[field])));
  return {
    'NATS version': asName(servers[0]?.version) ?? '-',
    'Server CPU': formatPercent(sum('cpu')),
    'Server memory': formatBytes(sum('mem')),
    Connections: formatCount(sum('connections')),
    'Slow consumers': formatCount(sum('slow_consumers')),
  };
}

function clusterNotices(servers: readonly Fields[]): string[] {
  const size = 1 + (asAmount(servers[0]?.remotes) ?? 0);
  if (servers.length >= size) return [];
  return [
    `Only the instances on ${servers.length} of the cluster's ${size} servers are counted. List every monitor port in ?monitor=.`,
  ];
}
