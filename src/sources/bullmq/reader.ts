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
import { type Round, WatchedQueue } from './queue.ts';
import { buildReport } from './report.ts';
import { budgetOf } from './stream.ts';
import { WorkerList } from './workers.ts';

const metaPattern = '*:meta';
const defaultPrefix = 'bull';
/** Every so many polls, a silent queue's counts are read anyway, and a key that was no queue is tried again. */
const roundTripPolls = 30;
const leastRefreshed = 5;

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
  #polls = 0;
  #turn = 0;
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
    this.#prefix = link.prefix?.replace(/:$/, '') ?? null;
  }

  async poll(): Promise<readonly Report[]> {
    const first = this.#polls++ === 0;
    const listing = first || this.#queues.size > 0;
    await Promise.all([listing && this.#workers.read(), first && this.#checkClock()]);
    await this.#discover();
    if (this.#queues.size === 0) return [];
    if (!listing) await this.#workers.read();

    const queues = [...this.#queues.values()];
    const refreshed = Math.max(leastRefreshed, queues.length / roundTripPolls);
    for (let count = 0; count < refreshed; count++) (queues[this.#turn++ % queues.length] as WatchedQueue).due = true;
    const round: Round = {
      rateBudget: budgetOf(60_000),
      searchBudget: budgetOf(20_000),
      serverNow: () => (this.#hasClock ? this.link.now() : null),
    };
    const entries = await Promise.all(queues.map((queue) => this.#pollQueue(queue, round)));
    for (const entry of entries.flat().sort((a, b) => a.time - b.time)) this.#logs?.live?.(entry);

    const present = queues.filter((queue) => !queue.gone).sort((a, b) => compareText(a.label, b.label));
    for (const queue of queues) if (queue.gone) this.#queues.delete(queue.keys.base);
    if (present.length === 0) return [];
    const denied = `This Redis user may not read ${formatList([...this.#denied], 3)}, so queues may be missing.`;
    return [{ ...buildReport(this.#system, present, this.#workers), notices: this.#denied.size > 0 ? [denied] : [] }];
  }

  readLogs(request: LogRequest): Promise<readonly LogEntry[]> {
    if (request.live) this.#logs = request;
    return readHistory([...this.#queues.values()], request);
  }

  async #pollQueue(queue: WatchedQueue, round: Round): Promise<LogEntry[]> {
    const news = await queue.poll(round);
    return news && this.#logs ? logNews(queue, news, this.#logs) : [];
  }

  async #checkClock(): Promise<void> {
    const [node] = this.link.nodes();
    this.#hasClock = Boolean(node && known(await tryReply(node.time())));
  }

  /** Workers name their queues, which finds those long before a scan of a large database does. */
  async #discover(): Promise<void> {
    const candidates = new Map<string, QueueKeys>();
    const served = [...this.#workers.byQueue.values()].map((workers) => workers[0]?.queue);
    for (const keys of [...this.link.keys(metaPattern).map(parseMetaKey), ...served]) {
      if (!keys || this.#queues.has(keys.base) || (this.#prefix !== null && keys.prefix !== this.#prefix)) continue;
      if ((this.#strangers.get(keys.base) ?? 0) <= this.#polls) candidates.set(keys.base, keys);
    }
    for (const [base, poll] of this.#strangers) if (poll <= this.#polls) this.#strangers.delete(base);
    if (candidates.size === 0) return;
    const checks = [...candidates.values()].map(async (keys) => {
      const meta = await readMeta(this.link.client, keys);
      if (meta instanceof Unreadable) this.#denied.add(cleanName(`${keys.base}meta`));
      else this.#denied.delete(cleanName(`${keys.base}meta`));
      if (meta && !(meta instanceof Unreadable)) this.#queues.set(keys.base, new WatchedQueue(this.link, keys, meta));
      else this.#strangers.set(keys.base, this.#polls + Math.min(roundTripPolls, Math.ceil(candidates.size / 50)));
    });
    await Promise.all(checks);
    this.#label();
  }

  /** Where two prefixes have a queue of one name, the prefix tells them apart. */
  #label(): void {
    for (const namesakes of groupBy(this.#queues.values(), ({ keys }) => keys.name).values()) {
      for (const queue of namesakes) {
        const { prefix, name } = queue.keys;
        queue.label = cleanName(namesakes.length > 1 && prefix !== defaultPrefix ? `${prefix}:${name}` : name);
      }
    }
  }

  #find({ id, name }: QueueReport): WatchedQueue {
    const queue = this.#queues.get(id);
    if (!queue) throw new HivetopError(`the queue ${name} is gone`);
    return queue;
  }
}

export const createReader: CreateReader = (link) => new BullReader(link);
