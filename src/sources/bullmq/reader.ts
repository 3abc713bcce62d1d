import { compareText, groupBy } from '../../collections.ts';
import { HivetopError } from '../../errors.ts';
import type { LogEntry } from '../../logs/entry.ts';
import { cleanName } from '../../text/clean.ts';
import { formatList } from '../../text/format.ts';
import type { CreateReader, RedisLink, RedisReader } from '../redis/reader.ts';
import { known, tryReply, Unreadable } from '../redis/replies.ts';
import type { QueueReport, Report } from '../report.ts';
import type { LogRequest } from '../source.ts';
import type { System } from '../system.ts';
import { readMeta } from './counts.ts';
import { logNews, readHistory } from './failure-log.ts';
import { parseMetaKey, type QueueKeys } from './keys.ts';
import { jobDetail, listJobs } from './listing.ts';
import { Lookout } from './lookout.ts';
import { type Round, WatchedQueue } from './queue.ts';
import { Reports } from './report.ts';
import { budgetOf } from './stream.ts';
import { WorkerList } from './workers.ts';

const metaPattern = '*:meta';
const defaultPrefix = 'bull';
/** Every so many polls, a silent queue's counts are read anyway, and a key that was no queue is tried again. */
const roundTripPolls = 30;
const leastRefreshed = 2;

/** The writes and the library's scripts are loaded on first use. */
const actions = (): Promise<typeof import('./actions.ts')> => import('./actions.ts');

class BullReader implements RedisReader {
  readonly patterns = [metaPattern];
  readonly #queues = new Map<string, WatchedQueue>();
  /** Keys that only look like a queue's, and the poll in which to try each again. */
  readonly #strangers = new Map<string, number>();
  /** Those among them that this user may not read. */
  readonly #denied = new Set<string>();
  readonly #workers: WorkerList;
  readonly #prefix: string | null;
  readonly #lookout: Lookout;
  readonly #reports: Reports;
  /** Those that were read while the scan went on, which counts for the poll that follows. */
  readonly #prepared = new Set<WatchedQueue>();
  /** In order of label. Null after a queue came or went. */
  #sorted: WatchedQueue[] | null = null;
  /** What the last look for new queues had to go by. */
  #surveyed: { keys?: unknown; workers?: unknown } = {};
  #round = this.#newRound();
  #polls = 0;
  #turn = 0;
  #clockCheck: Promise<void> | undefined;
  #hasClock = false;
  #logs: LogRequest | null = null;

  readonly #system: System = {
    id: 'bullmq',
    name: 'BullMQ',
    role: 'jobs',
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
    this.#reports = new Reports(this.#system, this.#workers);
    this.#prefix = link.prefix?.replace(/:$/, '') ?? null;
  }

  async prepare(metaKeys: readonly string[]): Promise<void> {
    const [queues] = await Promise.all([this.#adopt(metaKeys.map(parseMetaKey)), this.#checkClock()]);
    await Promise.all(queues.map((queue) => queue.poll(this.#round, false)?.then(() => this.#prepared.add(queue))));
  }

  async poll(): Promise<readonly Report[]> {
    const listing = this.#polls++ === 0 || this.#queues.size > 0;
    const watched = [...this.#queues.values()].filter((queue) => !this.#prepared.has(queue));
    const [silent] = await Promise.all([
      this.#lookout.silent(watched),
      listing && this.#workers.read(),
      this.#checkClock(),
    ]);
    const found = await this.#discover();
    if (this.#queues.size === 0) return [];
    if (!listing) await this.#workers.read();
    const queues = this.#inOrder();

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

    for (const queue of queues) {
      if (!queue.gone) continue;
      this.#queues.delete(queue.keys.base);
      this.#sorted = null;
      this.#surveyed = {};
    }
    if (this.#queues.size === 0) return [];
    const denied = [...this.#denied];
    const notices =
      denied.length > 0 ? [`This Redis user may not read ${formatList(denied, 3)}, so queues may be missing.`] : [];
    return [{ ...this.#reports.of(this.#inOrder()), notices }];
  }

  readLogs(request: LogRequest): Promise<readonly LogEntry[]> {
    if (request.live) this.#logs = request;
    return readHistory([...this.#queues.values()], request);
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

  /** Workers name their queues, which finds those long before a scan of a large database does. */
  async #discover(): Promise<WatchedQueue[]> {
    const [keys, workers] = [this.link.keys(metaPattern), this.#workers.byQueue];
    const strangers = this.#strangers.size;
    for (const [base, poll] of this.#strangers) if (poll <= this.#polls) this.#strangers.delete(base);
    const isAsBefore = this.#surveyed.keys === keys && this.#surveyed.workers === workers;
    if (isAsBefore && this.#strangers.size === strangers) return [];
    const served = [...workers.values()].map(([worker]) => worker?.queue);
    const queues = await this.#adopt([...keys.map(parseMetaKey), ...served]);
    this.#surveyed = { keys, workers };
    return queues;
  }

  /** Starts to watch those that are queues and new, and gives them. */
  async #adopt(offered: readonly (QueueKeys | null | undefined)[]): Promise<WatchedQueue[]> {
    const candidates = new Map<string, QueueKeys>();
    for (const keys of offered) {
      if (!keys || this.#queues.has(keys.base) || this.#strangers.has(keys.base)) continue;
      if (this.#prefix === null || keys.prefix === this.#prefix) candidates.set(keys.base, keys);
    }
    const queues: WatchedQueue[] = [];
    const checks = [...candidates.values()].map(async (keys) => {
      const meta = await readMeta(this.link.client, keys);
      if (meta instanceof Unreadable) this.#denied.add(cleanName(`${keys.base}meta`));
      else this.#denied.delete(cleanName(`${keys.base}meta`));
      if (meta && !(meta instanceof Unreadable)) {
        const queue = new WatchedQueue(this.link, keys, meta);
        this.#queues.set(keys.base, queue);
        this.#sorted = null;
        queues.push(queue);
      } else {
        const strangers = Math.max(candidates.size, this.#strangers.size);
        this.#strangers.set(keys.base, this.#polls + Math.min(roundTripPolls, Math.ceil(strangers / 50)));
      }
    });
    await Promise.all(checks);
    return queues;
  }

  /** Where two prefixes have a queue of one name, the prefix tells them apart. */
  #inOrder(): readonly WatchedQueue[] {
    if (this.#sorted) return this.#sorted;
    for (const namesakes of groupBy(this.#queues.values(), ({ keys }) => keys.name).values()) {
      for (const queue of namesakes) {
        const { prefix, name } = queue.keys;
        queue.label = cleanName(namesakes.length > 1 && prefix !== defaultPrefix ? `${prefix}:${name}` : name);
      }
    }
    this.#sorted = [...this.#queues.values()].sort((a, b) => compareText(a.label, b.label));
    return this.#sorted;
  }

  #find({ id, name }: QueueReport): WatchedQueue {
    const queue = this.#queues.get(id);
    if (!queue) throw new HivetopError(`the queue ${name} is gone`);
    return queue;
  }
}

export const createReader: CreateReader = (link) => new BullReader(link);
