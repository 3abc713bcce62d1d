import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster, Redis } from 'ioredis';
import { getOrAdd } from '../../collections.ts';
import { SourceError } from '../../errors.ts';
import type { Controls } from '../../model/controls.ts';
import type { LogEntry } from '../../model/log-entry.ts';
import type { Observation } from '../../model/observation.ts';
import { isPending, type Pending, pendingOf } from '../../model/pending.ts';
import type { Connection, LogRequest, OpenSource, SourceOptions } from '../../model/source.ts';
import type { Refusal } from '../../model/write.ts';
import { connectRedis } from '../../transports/redis/connect.ts';
import { describeRedisError, isOutage, tryReply } from '../../transports/redis/replies.ts';
import { parseRedisTarget, type RedisTarget } from '../../transports/redis/target.ts';
import { createReader as bullmq } from '../jobs/bullmq/reader.ts';
import { createReader as celery } from '../jobs/celery/reader.ts';
import { withHorizon } from '../jobs/horizon/reader.ts';
import { createReader as laravel } from '../jobs/laravel/reader.ts';
import { createReader as sidekiq } from '../jobs/sidekiq/reader.ts';
import { createReader as pools } from '../keepers/pool/redis-reader.ts';
import { keepUnchanged } from '../kit/unchanged.ts';
import { KeySearch } from './key-search.ts';
import { otherDatabasesHint } from './other-databases.ts';
import type { CreateReader, RedisLink, RedisReader } from './reader.ts';
import { ServerStatus } from './server-status.ts';

const systems: Readonly<Record<string, CreateReader>> = {
  Sidekiq: sidekiq,
  BullMQ: bullmq,
  'Laravel, Horizon': withHorizon(laravel),
  Celery: celery,
  'hivetop run pools': pools,
};

/** How long a poll waits for the first search of the keys. A command that has its first answer only waits for that. */
const searchWaitMs = { usual: 300, waiting: 1000, forLogs: 5000 };
const searchingPollMs = 250;
const hintEveryPolls = 30;

type NamedReader = { readonly name: string; readonly reader: RedisReader };

/** Marks the queues of an observation as only a part. */
const asPart = keepUnchanged(
  (whole: Observation): Observation => ({ ...whole, bounds: { ...whole.bounds, queued: 'atLeast' } }),
);

class RedisConnection implements Connection {
  notices: readonly string[] = [];
  unreadable: readonly string[] = [];
  pending: readonly Pending[] = [];
  readonly #server = new ServerStatus();
  readonly #link: Omit<RedisLink, 'remembered'>;
  readonly #readers: readonly NamedReader[];
  readonly #search: KeySearch;
  /** The one queue that is wanted, while a prefix tells where its keys are and so spares the search. */
  #onlyQueue: string | undefined;
  #observations: readonly Observation[] | null = null;
  #emptyPolls = 0;
  #hint: readonly string[] = [];

  constructor(
    client: Redis | Cluster,
    private readonly target: RedisTarget,
    {
      once,
      queue,
      intervalMs,
      machine,
      acting = false,
      changes = false,
      readOnly = false,
      needs = 'everything',
    }: SourceOptions,
    memories: Map<string, Set<string>>,
  ) {
    const { db, prefix } = target;
    const server = this.#server;
    this.#link = {
      client,
      db,
      prefix,
      horizonPrefix: target.horizonPrefix,
      inspect: target.inspect,
      once,
      acting,
      changes,
      readOnly,
      machine,
      intervalMs,
      needs,
      clock: server.clock,
      bulk: server.bulk,
      nodes: () => ('nodes' in client ? client.nodes('master') : [client]),
      isReplica: () => server.isReplica,
      writeRefusal: () => server.writeRefusal,
      now: () => server.clock.now(),
      keys: (pattern) => this.#search.keys(pattern),
      hasAllKeys: () => this.#search.isComplete && this.#search.gaps.length === 0,
      connect: (signal) => connectRedis(target, signal, machine),
    };
    this.#readers = Object.entries(systems).map(([name, create]) => ({
      name,
      reader: create({ ...this.#link, remembered: getOrAdd(memories, name, () => new Set()) }),
    }));
    const readers = this.#readers.map(({ reader }) => reader);
    const named = queue === undefined ? target.queues : [...target.queues, queue];
    this.#search = new KeySearch(
      this.#link,
      readers.flatMap(({ patterns }) => patterns),
      readers.flatMap((reader) => named.flatMap((name) => reader.keysOf?.(prefix, name) ?? [])),
    );
    this.#onlyQueue = prefix === null ? undefined : queue;
  }

  get bytesReceived(): number {
    return this.#link.nodes().reduce((sum, node) => sum + (node.stream?.bytesRead ?? 0), 0);
  }

  get pollMs(): number | undefined {
    return isPending(this, 'search') ? searchingPollMs : undefined;
  }

  get stale(): Connection['stale'] {
    return this.#server.stale;
  }

  controls(systemId: string): Controls | undefined {
    const controls = this.#readers.map(({ reader }) => reader.controls?.(systemId)).find(Boolean);
    const refusal = this.#server.writeRefusal;
    return controls && refusal ? refuseWorkerWrites(controls, refusal) : controls;
  }

  poll(): Promise<readonly Observation[]> {
    return this.#poll().catch(failLink);
  }

  async #poll(): Promise<readonly Observation[]> {
    const [server, search, onlyQueue] = [this.#server, this.#search, this.#onlyQueue];
    const [node] = this.#link.nodes();
    if (!node) throw new SourceError('the server closed the connection');
    await Promise.all([server.refresh(node), onlyQueue ?? search.advance()]);
    await search.waitForFirstPass(this.#searchWaitMs());
    // Read on, its workers would seem to die as their heartbeats grow old.
    if (server.stale && this.#observations) return this.#observations;
    // The search may end while the readers work, on keys that they have not seen.
    const isSearching = onlyQueue === undefined && !search.isComplete;
    const gaps = this.target.queues.length > 0 ? [] : search.gaps;
    const [unreadable, denied]: [string[], string[]] = [[], []];
    const observations = await this.#fromEachReader(
      async (reader) => (await reader.poll()).map((one) => (reader.keysOf && gaps.length > 0 ? asPart(one) : one)),
      (text, error) => (error instanceof SourceError ? denied : unreadable).push(text),
    );
    if (onlyQueue !== undefined && !observations.some(({ queues }) => queues?.some(({ name }) => name === onlyQueue))) {
      // The search finds the names to suggest instead.
      this.#onlyQueue = undefined;
      return this.#poll();
    }
    const isEmpty = observations.length === 0;
    if (isEmpty && unreadable.length + denied.length > 0) throw new SourceError([...unreadable, ...denied].join('; '));
    const showsNothing = observations.every(({ workers, queues }) => workers.length === 0 && !queues?.length);
    if (showsNothing && !isSearching && this.#emptyPolls++ % hintEveryPolls === 0)
      this.#hint = await otherDatabasesHint(node, this.target.db);
    // With nothing to read, no reader may have noticed that the server has gone.
    else if (isEmpty) await this.#ping();
    this.pending = pendingOf(
      isSearching && { kind: 'search', done: search.progress },
      ...this.#readers.flatMap(({ reader }) => reader.pending ?? []),
    );
    this.notices = [
      ...denied.map((fault) => `Redis: ${fault}.`),
      ...gaps,
      ...server.notices,
      ...(showsNothing ? this.#hint : []),
    ];
    this.unreadable = unreadable;
    this.#observations = observations;
    return observations;
  }

  /** On a far server the search takes longer than anyone should wait for the first rows. */
  #searchWaitMs(): number {
    const { once, bulk } = this.#link;
    return once && this.#observations ? searchWaitMs.waiting : searchWaitMs.usual - 2 * bulk.roundTripMs;
  }

  async #ping(): Promise<void> {
    await tryReply(this.#link.client.ping()).catch(failLink);
  }

  async readLogs(request: LogRequest): Promise<readonly LogEntry[]> {
    if (!this.#observations) await this.poll();
    const found = this.#waitForQueues(request);
    const history = await this.#fromEachReader(
      async (reader) => {
        if (reader.keysOf) await found;
        return reader.readLogs?.(request) ?? [];
      },
      (text) => request.notice(text),
    ).catch(failLink);
    return history.sort((a, b) => a.time - b.time).slice(Math.max(0, history.length - request.history));
  }

  /** Stored failures are read once, so the queues that hold them must be known by then. Polls go on meanwhile. */
  async #waitForQueues({ notice }: LogRequest): Promise<void> {
    const deadline = performance.now() + searchWaitMs.forLogs;
    while (isPending(this, 'search') && this.#link.client.status !== 'end') {
      if (performance.now() > deadline)
        return notice('the search for queues goes on; stored failures of those found later are left out');
      await sleep(50, undefined, { ref: false });
    }
  }

  /** One reader's fault does not hide what the others found. */
  async #fromEachReader<T>(
    read: (reader: RedisReader) => Promise<readonly T[]>,
    onFault: (text: string, error: unknown) => void,
  ): Promise<T[]> {
    const results = this.#readers.map(({ name, reader }) =>
      read(reader).catch(async (error) => {
        if (isOutage(error)) throw error;
        await this.#ping();
        onFault(`cannot read ${name}: ${describeRedisError(error)}`, error);
        return [];
      }),
    );
    return (await Promise.all(results)).flat();
  }

  close(): void {
    for (const { reader } of this.#readers) reader.close?.();
    this.#link.client.disconnect();
  }
}

/** The same things are offered, and each is refused when it is planned. Queue controls ask the link themselves. */
function refuseWorkerWrites(controls: Controls, refusal: Refusal): Controls {
  const { restart, scale, workerActions = {} } = controls;
  const refuse = async (): Promise<Refusal> => refusal;
  return {
    ...controls,
    leases: undefined,
    restart: restart && (() => refusal),
    scale: scale && refuse,
    workerActions: Object.fromEntries(Object.keys(workerActions).map((name) => [name, refuse])),
  };
}

function failLink(error: unknown): never {
  throw error instanceof SourceError ? error : new SourceError(describeRedisError(error));
}

export const open: OpenSource = (address, options) => {
  const target = parseRedisTarget(address, options.tls);
  const memories = new Map<string, Set<string>>();
  return {
    name: address.label,
    kind: 'redis',
    looksFor: Object.keys(systems).join(', '),
    isInsecure: target.tls?.insecure,
    connect: async (signal) =>
      new RedisConnection(await connectRedis(target, signal, options.machine), target, options, memories),
  };
};
