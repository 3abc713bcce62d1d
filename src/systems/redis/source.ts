import type { Cluster, Redis } from 'ioredis';
import { getOrAdd } from '../../collections.ts';
import { SourceError } from '../../errors.ts';
import type { Controls } from '../../model/controls.ts';
import type { LogEntry } from '../../model/log-entry.ts';
import type { Observation } from '../../model/observation.ts';
import { type Pending, pendingOf } from '../../model/pending.ts';
import type { Connection, LogRequest, OpenSource, SourceOptions } from '../../model/source.ts';
import type { Refusal } from '../../model/write.ts';
import { connectRedis } from '../../transports/redis/connect.ts';
import { describeRedisError, isOutage, tryReply } from '../../transports/redis/replies.ts';
import { parseRedisTarget, type RedisTarget } from '../../transports/redis/target.ts';
import { createReader as bullmq } from '../jobs/bullmq/reader.ts';
import { createReader as laravel } from '../jobs/laravel/reader.ts';
import { createReader as sidekiq } from '../jobs/sidekiq/reader.ts';
import { createReader as pools } from '../keepers/pool/redis-reader.ts';
import { KeySearch } from './key-search.ts';
import type { CreateReader, RedisLink, RedisReader } from './reader.ts';
import { ServerStatus } from './server-status.ts';

const systems: Readonly<Record<string, CreateReader>> = {
  Sidekiq: sidekiq,
  BullMQ: bullmq,
  Laravel: laravel,
  'hivetop run pools': pools,
};

/** How long one poll may spend on the first search of the keys. A command waits for its end; the screen does not. */
const searchMs = { once: 1000, usual: 300 };

class RedisConnection implements Connection {
  notices: readonly string[] = [];
  readonly #server = new ServerStatus();
  readonly #link: Omit<RedisLink, 'remembered'>;
  readonly #readers: readonly { readonly name: string; readonly reader: RedisReader }[];
  readonly #scanner: KeySearch;
  /** The one queue that is wanted, while a prefix tells where its keys are and so spares the search. */
  #wanted: { readonly queue: string; readonly keys: ReadonlyMap<string, readonly string[]> } | null = null;
  #polled = false;

  constructor(
    client: Redis | Cluster,
    { db, prefix }: RedisTarget,
    { once, queue, intervalMs, needs = 'everything' }: SourceOptions,
    memories: Map<string, Set<string>>,
  ) {
    this.#link = {
      client,
      db,
      prefix,
      once,
      nodes: () => ('nodes' in client ? client.nodes('master') : [client]),
      intervalMs,
      needs,
      isReplica: () => this.#server.isReplica,
      clock: this.#server.clock,
      bulk: this.#server.bulk,
      writeRefusal: () => this.#server.writeRefusal,
      now: () => this.#server.clock.now(),
      keys: (pattern) => this.#wanted?.keys.get(pattern) ?? this.#scanner.keys(pattern),
    };
    this.#readers = Object.entries(systems).map(([name, create]) => ({
      name,
      reader: create({ ...this.#link, remembered: getOrAdd(memories, name, () => new Set()) }),
    }));
    this.#scanner = new KeySearch(
      this.#link,
      this.#readers.flatMap(({ reader }) => reader.patterns),
    );
    if (prefix !== null && queue !== undefined) {
      const keys = this.#readers.flatMap(({ reader }) =>
        reader.patterns.map((pattern) => [pattern, reader.keysOf?.(prefix, queue) ?? []] as const),
      );
      this.#wanted = { queue, keys: new Map(keys) };
    }
  }

  get bytesReceived(): number {
    return this.#link.nodes().reduce((sum, node) => sum + (node.stream?.bytesRead ?? 0), 0);
  }

  get stale(): Connection['stale'] {
    return this.#server.stale;
  }

  get pending(): Pending[] {
    const isScanning = !(this.#wanted || this.#scanner.isComplete);
    return pendingOf(
      isScanning && { kind: 'search', done: this.#scanner.progress },
      ...this.#readers.flatMap(({ reader }) => reader.pending ?? []),
    );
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
    await this.#search();
    const faults: string[] = [];
    const reports = await this.#fromEachReader(
      (reader) => reader.poll(),
      (fault) => faults.push(fault),
    );
    const wanted = this.#wanted;
    if (wanted && !reports.some(({ queues }) => queues?.some(({ name }) => name === wanted.queue))) {
      // The search finds the names to suggest instead.
      this.#wanted = null;
      return this.#poll();
    }
    if (reports.length === 0) {
      if (faults.length > 0) throw new SourceError(faults.join('; '));
      // With nothing to read, no reader may have noticed that the server has gone.
      await this.#ping();
    }
    this.#polled = true;
    this.notices = [...faults.map((fault) => `Redis: ${fault}.`), ...(wanted ? [] : this.#scanner.gaps)];
    return reports;
  }

  async #search(): Promise<void> {
    const { once, nodes } = this.#link;
    const [node] = nodes();
    await Promise.all([
      node && this.#server.refresh(node),
      this.#wanted || this.#scanner.advance(once ? searchMs.once : searchMs.usual),
    ]);
  }

  async #ping(): Promise<void> {
    await tryReply(this.#link.client.ping()).catch(failLink);
  }

  async readLogs(request: LogRequest): Promise<readonly LogEntry[]> {
    if (!this.#polled) await this.poll();
    const history = await this.#fromEachReader(
      async (reader) => reader.readLogs?.(request) ?? [],
      request.notice,
    ).catch(failLink);
    return history.sort((a, b) => a.time - b.time).slice(Math.max(0, history.length - request.history));
  }

  /** One reader's fault does not hide what the others found. */
  async #fromEachReader<T>(
    read: (reader: RedisReader) => Promise<readonly T[]>,
    onFault: (text: string) => void,
  ): Promise<T[]> {
    const results = this.#readers.map(({ name, reader }) =>
      read(reader).catch(async (error) => {
        if (isOutage(error)) throw error;
        await this.#ping();
        onFault(`cannot read ${name}: ${describeRedisError(error)}`);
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
function refuseWorkerWrites({ restart, scale, workerActions = {}, queues }: Controls, refusal: Refusal): Controls {
  const refuse = async (): Promise<Refusal> => refusal;
  return {
    restart: restart && (() => refusal),
    scale: scale && refuse,
    workerActions: Object.fromEntries(Object.keys(workerActions).map((name) => [name, refuse])),
    queues,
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
    connect: async (signal) => new RedisConnection(await connectRedis(target, signal), target, options, memories),
  };
};
