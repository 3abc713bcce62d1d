import { getOrAdd } from '../../../collections.ts';
import type { Controls } from '../../../model/controls.ts';
import type { LogEntry } from '../../../model/log-entry.ts';
import type { Observation, QueueObservation } from '../../../model/observation.ts';
import { type Pending, pendingOf } from '../../../model/pending.ts';
import type { LogRequest } from '../../../model/source.ts';
import { parseKey } from '../../../protocols/laravel/keys.ts';
import { cleanName } from '../../../text/clean.ts';
import { plural } from '../../../text/format.ts';
import { cutShort } from '../../kit/cut-short.ts';
import { FailureLog } from '../../kit/failure-log.ts';
import { KeyDiscovery } from '../../kit/key-discovery.ts';
import { NameQualifier } from '../../kit/name-qualifier.ts';
import type { RedisLink, RedisReader } from '../../redis/reader.ts';
import { controlsOf } from './controls.ts';
import type { FailedJob } from './failed-index.ts';
import { newestFailed, readFailures } from './failures.ts';
import { Installation, systemIdStart } from './installation.ts';
import { Keyspace } from './keyspace.ts';
import type { QueueReader } from './laravel-queues.ts';
import { keyPatterns, namedPrefixes, prefixOf } from './prefixes.ts';
import { masterService } from './workers.ts';

const mostInstallations = 200;
const cutNotice = `Horizon: only the first ${mostInstallations} applications are shown. Name one with ?prefix=.`;
const maxHistory = 2000;
/** An exception with its trace takes several kilobytes. */
const mostLoggedPerPoll = 200;

/** Reads each Horizon on a server. Each takes its own queues from Laravel's reader, so that none is shown twice. */
export class Installations implements Omit<RedisReader, 'patterns'> {
  readonly #named: readonly string[] | null;
  readonly #found: KeyDiscovery<Installation>;
  readonly #controls = new Map<Installation, Controls>();
  readonly #names = { services: new NameQualifier(), queues: new NameQualifier() };
  readonly #log = new FailureLog('Horizon', maxHistory);

  constructor(
    private readonly link: RedisLink,
    private readonly laravel: QueueReader,
  ) {
    this.#named = namedPrefixes(link)?.map((prefix) => `${prefix}masters`) ?? null;
    this.#found = new KeyDiscovery({
      idOf: prefixOf,
      examine: async (prefix) => ((await new Keyspace(link, prefix).isHorizon()) ? this.#install(prefix) : null),
      limit: mostInstallations,
    });
  }

  get pending(): Pending[] {
    return [...(this.laravel.pending ?? []), ...pendingOf(this.#found.isSearching && { kind: 'search' })];
  }

  get #installations(): Installation[] {
    return [...this.#found.found.values()];
  }

  controls(systemId: string): Controls | undefined {
    if (!systemId.startsWith(systemIdStart)) return this.laravel.controls?.(systemId);
    const prefix = systemId.slice(systemIdStart.length);
    const installation = this.#found.found.get(prefix);
    // Deleted jobs can be restored to a prefix of which no key is left.
    if (!installation) return controlsOf(this.#install(prefix));
    return getOrAdd(this.#controls, installation, () => controlsOf(installation));
  }

  async poll(): Promise<readonly Observation[]> {
    let [[plain]] = await Promise.all([this.laravel.poll(), this.#readHorizon()]);
    const installations = this.#installations;
    if (installations.length === 0) return plain ? [plain] : [];
    const rows = plain?.queues ?? [];
    const hasMore = await Promise.all(installations.map(({ laravel, queueNames }) => laravel.pair(rows, queueNames)));
    if (hasMore.includes(true)) [plain] = await this.laravel.poll();
    let rest = plain?.queues ?? [];
    for (const { laravel, queueNames } of installations) rest = laravel.claim(rest, queueNames);
    await Promise.all(installations.map((installation) => installation.sampleJobs()));
    this.#learnNames(rest);
    const shown = installations.map((installation) => installation.observe());
    const observations = this.#found.isCut ? cutShort(shown, cutNotice) : shown;
    return plain && rest.length > 0 ? [{ ...plain, queues: rest }, ...observations] : observations;
  }

  readLogs(request: LogRequest): Promise<readonly LogEntry[]> {
    return this.#log.read(request, async (count) => {
      const installations = this.#installations;
      const reads = installations.map(async (one) => this.#readFailures(one, await newestFailed(one.space, count)));
      const total = installations.reduce((sum, { failed }) => sum + failed.size, 0);
      return { failures: (await Promise.all(reads)).flat(), total };
    });
  }

  async #readHorizon(): Promise<void> {
    await this.#found.update(...(this.#named ? [this.#named] : keyPatterns.map(this.link.keys)));
    await Promise.all(this.#installations.map(async (one) => this.#follow(one, await one.read())));
  }

  async #follow(installation: Installation, failed: readonly FailedJob[]): Promise<void> {
    if (!this.#log.isFollowed || failed.length === 0) return;
    this.#log.send(await this.#readFailures(installation, failed.slice(0, mostLoggedPerPoll)));
    if (failed.length > mostLoggedPerPoll)
      this.#log.notice(`Horizon: ${plural(failed.length - mostLoggedPerPoll, 'more failure')} not shown`);
  }

  #readFailures(installation: Installation, jobs: Parameters<typeof readFailures>[1]): ReturnType<typeof readFailures> {
    return readFailures(installation.space, jobs, (queue) => installation.serviceOf(queue));
  }

  #learnNames(plain: readonly QueueObservation[]): void {
    const named = (namesOf: (one: Installation) => Iterable<string>): { prefix: string; name: string }[] =>
      this.#installations.flatMap((one) => Array.from(namesOf(one), (name) => ({ prefix: one.space.prefix, name })));
    this.#names.services.learn(named(({ services }) => [masterService, ...services.names]));
    this.#names.queues.learn(named(({ queueNames, laravel }) => [...queueNames, ...laravel.rows.keys()]));
    // A plain queue that Horizon has not claimed may yet turn out to be its own.
    if (this.#installations.some(({ laravel }) => laravel.prefix === null)) return;
    this.#names.queues.learn([
      ...plain.flatMap(({ id }) => parseKey(id) ?? []),
      ...named(({ queueNames }) => queueNames),
    ]);
  }

  #install(prefix: string): Installation {
    const { services, queues } = this.#names;
    return new Installation(new Keyspace(this.link, prefix), this.laravel, {
      service: (name) => cleanName(services.label({ prefix, name })),
      queue: (name) => cleanName(queues.label({ prefix, name })),
    });
  }
}
