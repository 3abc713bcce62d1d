import { SourceError } from '../../../errors.ts';
import type { Controls } from '../../../model/controls.ts';
import type { LogEntry } from '../../../model/log-entry.ts';
import type { Observation } from '../../../model/observation.ts';
import { type Pending, pendingOf } from '../../../model/pending.ts';
import type { LogRequest } from '../../../model/source.ts';
import { Unreadable } from '../../../transports/redis/replies.ts';
import { type Failure, FailureLog } from '../../kit/failure-log.ts';
import { KeyDiscovery } from '../../kit/key-discovery.ts';
import { ObservationQualifier } from '../../kit/name-qualifier.ts';
import type { CreateReader, RedisLink, RedisReader } from '../../redis/reader.ts';
import { Installation, systemIdStart } from './installation.ts';
import { Keyspace } from './keyspace.ts';
import { recognise } from './recognise.ts';

/** Only Sidekiq and its clones keep a counter for each day, so that key alone gives a namespace away. */
const dailyCounter = '*:stat:processed:????-*';
const hints = ['*:processes', '*:queues'];
const suffix = /(?:stat:processed:\d{4}-[\d-]+|processes|queues)$/;

const maxNamespaces = 1000;
const maxHistory = 20_000;
/** While Sidekiq is not where it is expected, that place is examined in every so many polls. */
const homeEveryPolls = 5;

class SidekiqReader implements RedisReader {
  readonly patterns: readonly string[];
  /** Where Sidekiq is expected: under the URL's prefix, or under none. */
  readonly #home: string;
  #atHome: Installation | Unreadable | null = null;
  readonly #namespaces: KeyDiscovery<Installation>;
  readonly #names = new ObservationQualifier();
  readonly #log = new FailureLog('Sidekiq', maxHistory);
  #followedSince = Number.POSITIVE_INFINITY;
  #polls = 0;

  constructor(private readonly link: RedisLink) {
    this.patterns = link.prefix === null ? [dailyCounter, ...hints] : [];
    this.#home = link.prefix?.replace(/:?$/, ':') ?? '';
    this.#namespaces = new KeyDiscovery({
      idOf: (key) => (suffix.test(key) ? key.replace(suffix, '') : null),
      examine: async (prefix) => {
        const isSure = link.keys(dailyCounter).some((key) => key.startsWith(`${prefix}stat:processed:`));
        return (await recognise(new Keyspace(link, prefix), isSure)) === true ? this.#install(prefix) : null;
      },
      limit: maxNamespaces,
    });
  }

  get pending(): Pending[] {
    return pendingOf(this.#namespaces.isSearching && { kind: 'search' });
  }

  get #installations(): Installation[] {
    return [...(this.#atHome instanceof Installation ? [this.#atHome] : []), ...this.#namespaces.found.values()];
  }

  controls(systemId: string): Controls | undefined {
    if (!systemId.startsWith(systemIdStart)) return undefined;
    // Deleted jobs can be restored to a namespace of which no key is left.
    return (
      this.#installations.find(({ id }) => id === systemId) ?? this.#install(systemId.slice(systemIdStart.length))
    ).controls;
  }

  async poll(): Promise<readonly Observation[]> {
    await Promise.all([this.#examineHome(), this.#namespaces.update(...this.patterns.map(this.link.keys))]);
    const installations = this.#installations;
    if (installations.length === 0 && this.#atHome instanceof Unreadable) throw new SourceError(this.#atHome.reason);
    const polls = installations.map(async (one) => ({ prefix: one.space.label, observation: await one.poll() }));
    return this.#names.qualify(await Promise.all(polls));
  }

  readLogs(request: LogRequest): Promise<readonly LogEntry[]> {
    if (request.live) this.#followedSince = Date.now();
    return this.#log.read(request, async (count) => {
      const histories = await Promise.all(
        this.#installations.map((installation) => installation.history(count, request.notice)),
      );
      return {
        failures: histories.flatMap(({ failures }) => failures),
        total: histories.reduce((sum, { total }) => sum + total, 0),
      };
    });
  }

  async #examineHome(): Promise<void> {
    if (this.#atHome instanceof Installation || this.#polls++ % homeEveryPolls > 0) return;
    const verdict = await recognise(new Keyspace(this.link, this.#home), true);
    this.#atHome = verdict === true ? this.#install(this.#home) : verdict || null;
  }

  #install(prefix: string): Installation {
    const space = new Keyspace(this.link, prefix);
    return new Installation(space, {
      followedSince: () => this.#followedSince,
      send: (failure: Failure) => this.#log.send([failure]),
      serviceLabel: (name) => this.#names.services.label({ prefix: space.label, name }),
    });
  }
}

export const createReader: CreateReader = (link) => new SidekiqReader(link);
