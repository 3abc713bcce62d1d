import { HivetopError } from '../../../errors.ts';
import type { Controls } from '../../../model/controls.ts';
import type { LogEntry } from '../../../model/log-entry.ts';
import type { Observation, QueueObservation } from '../../../model/observation.ts';
import { type Pending, pendingOf } from '../../../model/pending.ts';
import type { LogRequest } from '../../../model/source.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import type { CreateReader, RedisLink, RedisReader } from '../../redis/reader.ts';
import { Catalogue, metaPattern, roundTripPolls } from './catalogue.ts';
import { logNews, readHistory } from './failure-log.ts';
import { parseMetaKey } from './keys.ts';
import { jobDetail, listJobs } from './listing.ts';
import { Lookout } from './lookout.ts';
import type { Round, WatchedQueue } from './queue.ts';
import { Reports, system } from './report.ts';
import { budgetOf } from './stream.ts';
import { WorkerList } from './workers.ts';

/** How many silent queues have their counts read anyway in each poll, at least. */
const leastRefreshed = 2;

/** The writes and the library's scripts are loaded on first use. */
const actions = (): Promise<typeof import('./actions.ts')> => import('./actions.ts');

class BullReader implements RedisReader {
  readonly patterns = [metaPattern];
  readonly #catalogue: Catalogue;
  readonly #workers: WorkerList;
  readonly #lookout: Lookout;
  readonly #reports: Reports;
  /** Those that were read while the scan went on, which counts for the poll that follows. */
  readonly #prepared = new Set<WatchedQueue>();
  #round = this.#newRound();
  #polls = 0;
  #turn = 0;
  #clockCheck: Promise<void> | undefined;
  #hasClock = false;
  #logs: LogRequest | null = null;

  readonly #controls: Controls = {
    restart: () => ({
      refusal: 'BullMQ cannot stop a worker from outside; start the workers with hivetop run --queue NAME',
    }),
    queues: {
      jobs: async (queue, set, limit) => listJobs(this.#find(queue), set, limit),
      detail: async (queue, job) => jobDetail(this.#find(queue), job),
      retry: async (queue, jobs) => (await actions()).changeJobs(this.#find(queue), 'retry', jobs),
      delete: async (queue, jobs) => (await actions()).changeJobs(this.#find(queue), 'delete', jobs),
      pause: async (queue) => (await actions()).pause(this.#find(queue)),
      resume: async (queue) => (await actions()).resume(this.#find(queue)),
    },
  };

  constructor(private readonly link: RedisLink) {
    this.#workers = new WorkerList(link);
    this.#lookout = new Lookout(link.client);
    this.#reports = new Reports(this.#workers);
    this.#catalogue = new Catalogue(link);
  }

  get pending(): Pending[] {
    return pendingOf(this.#catalogue.searching && { kind: 'search' });
  }

  controls(systemId: string): Controls | undefined {
    return systemId === system.id ? this.#controls : undefined;
  }

  keysOf(prefix: string, queue: string): string[] {
    return [`${prefix.replace(/:?$/, ':')}${queue}:meta`];
  }

  async prepare(metaKeys: readonly string[]): Promise<void> {
    const [queues] = await Promise.all([this.#catalogue.adopt(metaKeys.map(parseMetaKey)), this.#checkClock()]);
    await Promise.all(queues.map((queue) => queue.poll(this.#round, false)?.then(() => this.#prepared.add(queue))));
  }

  async poll(): Promise<readonly Observation[]> {
    const catalogue = this.#catalogue;
    const listing = this.#polls++ === 0 || catalogue.queues.size > 0;
    const watched = [...catalogue.queues.values()].filter((queue) => !this.#prepared.has(queue));
    const [silent] = await Promise.all([
      this.#lookout.silent(watched),
      listing && this.#workers.read(),
      this.#checkClock(),
    ]);
    const found = await catalogue.discover(this.#workers);
    if (catalogue.queues.size === 0) return [];
    if (!listing) await this.#workers.read();
    const queues = catalogue.sorted;

    const refreshed = Math.min(watched.length, Math.max(leastRefreshed, watched.length / roundTripPolls));
    for (let count = 0; count < refreshed; count++) (watched[this.#turn++ % watched.length] as WatchedQueue).due = true;
    const round = this.#round;
    this.#round = this.#newRound();
    this.#prepared.clear();
    const reads: Promise<LogEntry[]>[] = [];
    for (const queue of [...watched, ...found]) {
      const read = queue.poll(round, silent.has(queue));
      if (read) reads.push(read.then((news) => (news && this.#logs ? logNews(queue, news, this.#logs) : [])));
    }
    for (const entry of (await Promise.all(reads)).flat().sort((a, b) => a.time - b.time)) this.#logs?.live?.(entry);

    for (const queue of queues) if (queue.gone) catalogue.drop(queue);
    if (catalogue.queues.size === 0) return [];
    return [{ ...this.#reports.of(catalogue.sorted), notices: catalogue.notices }];
  }

  readLogs(request: LogRequest): Promise<readonly LogEntry[]> {
    if (request.live) this.#logs = request;
    return readHistory(this.#catalogue.sorted, request);
  }

  #newRound(): Round {
    return {
      rateBudget: budgetOf(60_000),
      searchBudget: budgetOf(20_000),
      serverNow: () => (this.#hasClock ? this.link.now() : null),
    };
  }

  #checkClock(): Promise<void> {
    const check = async (): Promise<void> => {
      const [node] = this.link.nodes();
      this.#hasClock = Boolean(node && known(await tryReply(node.time())));
    };
    this.#clockCheck ??= check();
    return this.#clockCheck;
  }

  #find({ id, name }: QueueObservation): WatchedQueue {
    const queue = this.#catalogue.queues.get(id);
    if (!queue) throw new HivetopError(`the queue ${name} is gone`);
    return queue;
  }
}

export const createReader: CreateReader = (link) => new BullReader(link);
