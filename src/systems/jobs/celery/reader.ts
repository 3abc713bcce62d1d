import { getOrAdd } from '../../../collections.ts';
import type { Controls } from '../../../model/controls.ts';
import type { LogEntry } from '../../../model/log-entry.ts';
import type { Observation } from '../../../model/observation.ts';
import { type Pending, pendingOf } from '../../../model/pending.ts';
import type { LogRequest } from '../../../model/source.ts';
import { cleanName } from '../../../text/clean.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import { cutShort } from '../../kit/cut-short.ts';
import { KeyDiscovery } from '../../kit/key-discovery.ts';
import { ObservationQualifier } from '../../kit/name-qualifier.ts';
import type { CreateReader, RedisLink, RedisReader } from '../../redis/reader.ts';
import type { Installation } from './installation.ts';
import { bindingKey, bindingPattern, parseBindingKey } from './keys.ts';
import type { Worker } from './worker.ts';

/** Each prefix takes a connection of its own, for its events. */
const maxPrefixes = 50;
const cutNotice = `Celery: only the first ${maxPrefixes} key prefixes are shown. Name one with ?prefix=.`;
const noHistory = 'Celery stores no failures; with task events on, new ones show while logs are followed';

/** The workers under each prefix, kept across a source's connections: a worker says nothing of its own start. */
const workersBySource = new WeakMap<object, Map<string, Map<string, Worker>>>();

class CeleryReader implements RedisReader {
  readonly patterns = [bindingPattern];
  readonly #installations: KeyDiscovery<Installation>;
  readonly #names = new ObservationQualifier();
  readonly #workers: Map<string, Map<string, Worker>>;
  /** Tried in the first poll, which then need not wait for the search. */
  #likelyKeys: readonly string[];
  #follower: LogRequest | null = null;
  #isClosed = false;

  constructor(private readonly link: RedisLink) {
    this.#workers = workersBySource.get(link.remembered) ?? new Map();
    workersBySource.set(link.remembered, this.#workers);
    const prefixes = [link.prefix ?? '', ...this.#workers.keys()];
    this.#likelyKeys = prefixes.map((prefix) => bindingKey(prefix, 'celery.pidbox'));
    this.#installations = new KeyDiscovery({
      limit: maxPrefixes,
      idOf(key) {
        const prefix = parseBindingKey(key)?.prefix ?? null;
        return link.prefix === null || prefix === link.prefix || prefix === `${link.prefix}:` ? prefix : null;
      },
      examine: async (prefix) => ((await this.#isInUse(prefix)) ? this.#install(prefix) : null),
    });
  }

  get pending(): Pending[] {
    return pendingOf(this.#installations.isSearching && { kind: 'search' });
  }

  keysOf(prefix: string | null, queue: string): string[] {
    return (prefix === null ? [''] : [prefix, `${prefix}:`]).map((start) => bindingKey(start, queue));
  }

  controls(systemId: string): Controls | undefined {
    return [...this.#installations.found.values()].find(({ id }) => id === systemId)?.controls;
  }

  async poll(): Promise<readonly Observation[]> {
    const { found } = this.#installations;
    await this.#installations.update(this.#likelyKeys, this.link.keys(bindingPattern));
    if (this.#likelyKeys.length > 0) this.#likelyKeys = [];
    if (this.#isClosed) return [];
    const polls = [...found].map(async ([prefix, installation]) => ({
      prefix: cleanName(prefix),
      observation: await installation.poll(),
    }));
    const observations = this.#names.qualify(await Promise.all(polls));
    return this.#installations.isCut ? cutShort(observations, cutNotice) : observations;
  }

  async readLogs(request: LogRequest): Promise<readonly LogEntry[]> {
    if (request.live) this.#follower = request;
    else if (this.#installations.found.size > 0) request.notice(noHistory);
    return [];
  }

  close(): void {
    this.#isClosed = true;
    for (const installation of this.#installations.found.values()) installation.close();
  }

  async #isInUse(prefix: string): Promise<boolean> {
    if (this.#workers.has(prefix)) return true;
    const { client, keys } = this.link;
    const own = [...this.#likelyKeys, ...keys(bindingPattern)].filter((key) => parseBindingKey(key)?.prefix === prefix);
    const sizes = await Promise.all(own.slice(0, 20).map((key) => tryReply(client.scard(key))));
    return sizes.some(known);
  }

  /** The rest of the adapter is loaded only where there is a Celery. */
  async #install(prefix: string): Promise<Installation> {
    const { Installation } = await import('./installation.ts');
    const workers = getOrAdd(this.#workers, prefix, () => new Map());
    return new Installation(this.link, prefix, workers, {
      follower: () => this.#follower,
      serviceLabel: (name) => this.#names.services.label({ prefix: cleanName(prefix), name }),
    });
  }
}

export const createReader: CreateReader = (link) => new CeleryReader(link);
