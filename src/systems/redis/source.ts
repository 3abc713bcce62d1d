import type { Cluster, Redis } from 'ioredis';
import { getOrAdd } from '../../collections.ts';
import { SourceError } from '../../errors.ts';
import type { Controls } from '../../model/controls.ts';
import type { LogEntry } from '../../model/log-entry.ts';
import type { Observation } from '../../model/observation.ts';
import { type Pending, pendingOf } from '../../model/pending.ts';
import type { Connection, LogRequest, OpenSource, SourceOptions } from '../../model/source.ts';
import { ServerClock } from '../../transports/redis/clock.ts';
import { connectRedis } from '../../transports/redis/connect.ts';
import { describeRedisError, replyCode, tryReply } from '../../transports/redis/replies.ts';
import { KeyScanner } from '../../transports/redis/scan.ts';
import { parseRedisTarget, type RedisTarget } from '../../transports/redis/target.ts';
import { createReader as bullmq } from '../jobs/bullmq/reader.ts';
import { createReader as laravel } from '../jobs/laravel/reader.ts';
import { createReader as sidekiq } from '../jobs/sidekiq/reader.ts';
import { createReader as pools } from '../keepers/pool/redis-reader.ts';
import type { CreateReader, RedisLink, RedisReader } from './reader.ts';

const systems: Readonly<Record<string, CreateReader>> = {
  Sidekiq: sidekiq,
  BullMQ: bullmq,
  Laravel: laravel,
  'hivetop run pools': pools,
};

/** How long one poll may spend on the first search of the keys. A command waits for its end; the screen does not. */
const searchMs = { once: 1000, usual: 400 };

/** Replies that concern the whole server, not one reader. */
const outages = new Set(['LOADING', 'BUSY', 'CLUSTERDOWN', 'MASTERDOWN', 'MOVED', 'NOAUTH']);

class RedisConnection implements Connection {
  notices: readonly string[] = [];
  readonly #clock = new ServerClock();
  readonly #link: Omit<RedisLink, 'remembered'>;
  readonly #readers: readonly { readonly name: string; readonly reader: RedisReader }[];
  readonly #scanner: KeyScanner;
  /** The one queue that is wanted, while a prefix tells where its keys are and so spares the search. */
  #wanted: { readonly queue: string; readonly keys: ReadonlyMap<string, readonly string[]> } | null = null;
  #polled = false;

  constructor(
    client: Redis | Cluster,
    { db, prefix }: RedisTarget,
    { once, queue }: SourceOptions,
    memories: Map<string, Set<string>>,
  ) {
    this.#link = {
      client,
      db,
      prefix,
      once,
      nodes: () => ('nodes' in client ? client.nodes('master') : [client]),
      now: () => this.#clock.now(),
      keys: (pattern) => this.#wanted?.keys.get(pattern) ?? this.#scanner.keys(pattern),
    };
    this.#readers = Object.entries(systems).map(([name, create]) => ({
      name,
      reader: create({ ...this.#link, remembered: getOrAdd(memories, name, () => new Set()) }),
    }));
    this.#scanner = new KeyScanner(
      this.#link.nodes,
      this.#readers.flatMap(({ reader }) => reader.patterns),
    );
    if (prefix !== null && queue !== undefined) {
      const keys = this.#readers.flatMap(({ reader }) =>
        reader.patterns.map((pattern) => [pattern, reader.keysOf?.(prefix, queue) ?? []] as const),
      );
      this.#wanted = { queue, keys: new Map(keys) };
    }
  }

  get pending(): Pending[] {
    const isScanning = !(this.#wanted || this.#scanner.complete);
    return pendingOf(isScanning && { kind: 'search' }, ...this.#readers.flatMap(({ reader }) => reader.pending ?? []));
  }

  controls(systemId: string): Controls | undefined {
    return this.#readers.map(({ reader }) => reader.controls?.(systemId)).find(Boolean);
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
    this.notices = [...faults.map((fault) => `Redis: ${fault}.`), ...(wanted ? [] : this.#scanner.notices)];
    return reports;
  }

  async #search(): Promise<void> {
    const { once, nodes } = this.#link;
    const synced = this.#clock.sync(nodes()[0]);
    if (this.#wanted) return synced;
    const preparing: Promise<unknown>[] = [];
    const prepare = (pattern: string, keys: readonly string[]): void => {
      const reader = this.#readers.find(({ reader }) => reader.patterns.includes(pattern))?.reader;
      // The poll meets any failure again, and reports it.
      if (reader?.prepare) preparing.push(synced.then(() => reader.prepare?.(keys)).catch(() => {}));
    };
    await Promise.all([synced, this.#scanner.advance(once ? searchMs.once : searchMs.usual, prepare)]);
    await Promise.all(preparing);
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
        if (outages.has(replyCode(error) ?? '')) throw error;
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
