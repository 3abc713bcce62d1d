import type { NatsConnection } from '@nats-io/transport-node';
import { getOrAdd, groupBy } from '../../../collections.ts';
import { asAmount, asFields, asName, type Fields, parseFields } from '../../../text/wire.ts';
import {
  controlTopic,
  fieldsIn,
  type Instance,
  membership,
  oldestFirst,
  serviceName,
  statsTopic,
} from './instances.ts';
import { encodeRequest } from './link.ts';

export type ProcessInfo = {
  readonly app: string;
  readonly startedAt: number;
  readonly memoryBytes: number | null;
  readonly eventLoopDelayMs: number | null;
};

const answerMs = 700;
const refreshMs = 5000;

/**
 * A reply does not say which connection it came by. But no process connects before it starts, so when each
 * one connected before the next one started, only one pairing is possible.
 */
export function pairByAge(instances: readonly Instance[], infos: readonly ProcessInfo[]): Map<string, ProcessInfo> {
  const byStart = infos.toSorted((a, b) => a.startedAt - b.startedAt);
  const connections = oldestFirst(instances);
  const endsGroup = (at: number): boolean =>
    at < 0 || (connections[at]?.connectedAt ?? 0) < (byStart[at + 1]?.startedAt ?? Number.POSITIVE_INFINITY);
  const pairs = new Map<string, ProcessInfo>();
  if (byStart.length !== connections.length) return pairs;
  byStart.forEach((info, at) => {
    if (connections[at] && endsGroup(at - 1) && endsGroup(at)) pairs.set(connections[at].id, info);
  });
  return pairs;
}

/** Asks hemera-stats, where it is loaded. Every instance answers each request. */
export class StatsReader {
  /** Only for services of which every instance answered. */
  byService = new Map<string, readonly ProcessInfo[]>();
  byInstance = new Map<string, ProcessInfo>();
  /** The names that each service gave its controlplane plugin. */
  controlNames = new Map<string, Set<string>>();

  #servicesOfApp = new Map<string, Set<string>>();
  #members = '';
  #askedAt = Number.NEGATIVE_INFINITY;

  constructor(private readonly link: NatsConnection) {}

  async update(all: readonly Instance[]): Promise<void> {
    const instances = all.filter((instance) => instance.hasStats);
    const members = membership(instances);
    if (members === this.#members && performance.now() - this.#askedAt < refreshMs) return;
    this.#askedAt = performance.now();
    const [infos, complete] = await Promise.all([
      this.#readProcesses(instances.length),
      members === this.#members || this.#readActions(instances),
    ]);
    this.#members = members;
    this.byService = new Map();
    this.byInstance = pairByAge(instances, infos);
    const infosOf = groupBy(infos, ({ app }) => {
      const [service, another] = this.#servicesOfApp.get(app) ?? [];
      return another === undefined ? service : undefined;
    });
    for (const [service, own] of groupBy(all, (instance) => instance.service)) {
      const ownInfos = infosOf.get(service) ?? [];
      if (ownInfos.length !== own.length) continue;
      this.byService.set(service, ownInfos);
      for (const [id, info] of pairByAge(own, ownInfos)) this.byInstance.set(id, info);
    }
    // An instance that was too busy to say what it serves is asked again, once it answers at all.
    if (!complete && infos.length === instances.length) this.#members = '';
  }

  async #readProcesses(expected: number): Promise<ProcessInfo[]> {
    const askedAt = Date.now();
    return (await this.#ask('processInfo', expected)).flatMap((result) => {
      const [app, uptimeSec] = [asName(result.app), asAmount(result.uptime)];
      if (app === null || uptimeSec === null) return [];
      // All figures read 0 until the service samples its load.
      const memoryBytes = asAmount(result.rss) || null;
      const eventLoopDelayMs =
        memoryBytes && typeof result.eventLoopDelay === 'number' ? Math.max(0, result.eventLoopDelay) : null;
      // The earliest that it can have started, which errs towards pairing nothing.
      return { app, startedAt: askedAt - uptimeSec * 1000, memoryBytes, eventLoopDelayMs };
    });
  }

  /** Learns which service each app name stands for. False when some did not answer. */
  async #readActions(instances: readonly Instance[]): Promise<boolean> {
    const results = await this.#ask('registeredActions', instances.length);
    const served = new Set(instances.flatMap(({ requests }) => [...requests.keys()]));
    this.#servicesOfApp = new Map();
    for (const { app, actions } of results) {
      const patterns = fieldsIn(fieldsIn(actions).map(({ pattern }) => pattern));
      const topics = patterns.flatMap(({ topic }) => (typeof topic === 'string' && served.has(topic) ? topic : []));
      const service = serviceName(new Set(topics));
      getOrAdd(this.#servicesOfApp, asName(app) ?? '', () => new Set()).add(service);
      for (const { topic, service: name } of patterns) {
        if (topic === controlTopic && typeof name === 'string')
          getOrAdd(this.controlNames, service, () => new Set()).add(name);
      }
    }
    return results.length >= instances.length;
  }

  async #ask(cmd: string, expected: number): Promise<Fields[]> {
    const results: Fields[] = [];
    if (expected === 0) return results;
    try {
      const request = encodeRequest({ topic: statsTopic, cmd });
      const options = { strategy: 'count', maxMessages: expected, maxWait: answerMs } as const;
      for await (const reply of await this.link.requestMany(statsTopic, request, options)) {
        const result = asFields(parseFields(reply.string())?.result);
        if (result) results.push(result);
      }
    } catch (error) {
      // The instances may have just left, or this user may not publish. The figures are then unknown.
      if (this.link.isClosed()) throw error;
    }
    return results;
  }
}
