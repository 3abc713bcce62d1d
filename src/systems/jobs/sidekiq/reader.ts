import { SourceError } from '../../../errors.ts';
import type { Controls } from '../../../model/controls.ts';
import type { LogEntry } from '../../../model/log-entry.ts';
import type { Observation } from '../../../model/observation.ts';
import type { LogRequest } from '../../../model/source.ts';
import { Unreadable } from '../../../transports/redis/replies.ts';
import type { CreateReader, RedisLink, RedisReader } from '../../redis/reader.ts';
import { Installation } from './installation.ts';
import { Keyspace } from './keyspace.ts';
import { Namesakes } from './namesakes.ts';
import { recognise } from './recognise.ts';

/** Only Sidekiq and its clones keep a counter for each day, so that key alone gives a namespace away. */
const dailyCounter = '*:stat:processed:????-*';
const hints = ['*:processes', '*:queues'];
const suffix = /(?:stat:processed:\d{4}-[\d-]+|processes|queues)$/;

/** How many prefixes that may be namespaces are examined in one poll, and how soon one is examined again. */
const probesPerPoll = 50;
const probeAgainMs = 10_000;
/** How soon the place where Sidekiq is expected is examined again. */
const homeAgainMs = 3000;

class SidekiqReader implements RedisReader {
  readonly patterns: readonly string[];
  readonly #home: string;
  readonly #installations = new Map<string, Installation>();
  readonly #namesakes = new Namesakes();
  #homeProbe: { readonly at: number; readonly verdict: boolean | Unreadable } | null = null;
  #probedAt = new Map<string, number>();
  #following: { readonly live: (entry: LogEntry) => void; readonly since: number } | null = null;

  constructor(private readonly link: RedisLink) {
    this.patterns = link.prefix === null ? [dailyCounter, ...hints] : [];
    this.#home = link.prefix?.replace(/:?$/, ':') ?? '';
  }

  controls(systemId: string): Controls | undefined {
    return [...this.#installations.values()].find(({ id }) => id === systemId)?.controls;
  }

  async poll(): Promise<readonly Observation[]> {
    await Promise.all([this.#probeHome(), ...this.#candidates().map(([prefix, sure]) => this.#probe(prefix, sure))]);
    if (this.#installations.size === 0) {
      const verdict = this.#homeProbe?.verdict;
      if (verdict instanceof Unreadable) throw new SourceError(verdict.reason);
      return [];
    }
    const installations = [...this.#installations.values()];
    const reports = await Promise.all(installations.map((installation) => installation.poll()));
    this.#namesakes.learn(reports);
    return reports.map((report, at) => this.#namesakes.qualify(installations[at]?.space.namespace ?? '', report));
  }

  async readLogs(request: LogRequest): Promise<readonly LogEntry[]> {
    const logs = [...this.#installations.values()].map(({ log }) => log);
    const { live } = request;
    if (live) {
      const since = Date.now();
      this.#following = { live, since };
      for (const log of logs) log.follow(live, since);
    }
    return (await Promise.all(logs.map((log) => log.history(request)))).flat();
  }

  /** The prefixes to examine now, those left longest first, each with whether it is sure to be Sidekiq's. */
  #candidates(): [string, boolean][] {
    const found = new Map<string, boolean>();
    for (const pattern of this.patterns) {
      for (const key of this.link.keys(pattern)) {
        const prefix = key.replace(suffix, '');
        if (prefix !== key && !found.has(prefix) && !this.#installations.has(prefix))
          found.set(prefix, pattern === dailyCounter);
      }
    }
    if (found.size === 0) return [];
    const now = performance.now();
    const lastAt = (prefix: string): number => this.#probedAt.get(prefix) ?? -probeAgainMs;
    const due = [...found]
      .filter(([prefix]) => now - lastAt(prefix) >= probeAgainMs)
      .sort(([a], [b]) => lastAt(a) - lastAt(b));
    const chosen = due.slice(0, this.link.once ? 20 * probesPerPoll : probesPerPoll);
    this.#probedAt = new Map([...this.#probedAt].filter(([prefix]) => found.has(prefix)));
    for (const [prefix] of chosen) this.#probedAt.set(prefix, now);
    return chosen;
  }

  async #probeHome(): Promise<void> {
    const at = performance.now();
    if (this.#homeProbe && at - this.#homeProbe.at < homeAgainMs) return;
    this.#homeProbe = { at, verdict: await this.#probe(this.#home, true) };
  }

  async #probe(prefix: string, expected: boolean): Promise<boolean | Unreadable> {
    if (this.#installations.has(prefix)) return true;
    const space = new Keyspace(this.link, prefix);
    const verdict = await recognise(space, expected);
    if (verdict === true) {
      const installation = new Installation(space, this.#namesakes);
      if (this.#following) installation.log.follow(this.#following.live, this.#following.since);
      this.#installations.set(prefix, installation);
    }
    return verdict;
  }
}

export const createReader: CreateReader = (link) => new SidekiqReader(link);
