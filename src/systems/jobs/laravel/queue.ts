import type { QueueObservation } from '../../../model/observation.ts';
import type { QueueKeys } from '../../../protocols/laravel/keys.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount, plural } from '../../../text/format.ts';
import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import { OldestWait } from '../../kit/oldest-wait.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { NextJobReader } from './next-job.ts';

/** A queue that held a job this lately is likely to hold one again at the next poll. */
const busyMs = 10_000;
/** Idle workers poll every 3 s by default, so a job that has been due for this long has no worker. */
const overdueMs = 15_000;

type Counts = Readonly<Record<'waiting' | 'delayed' | 'active' | 'overdue' | 'expired', number | null>> & {
  readonly problems: readonly string[];
};

const noJobs: Counts = { waiting: 0, delayed: 0, active: 0, overdue: 0, expired: 0, problems: [] };

export class WatchedQueue {
  /** The keys that hold its jobs. None exists while it is empty. */
  readonly jobKeys: readonly string[];
  #counts = noJobs;
  /** As `performance.now()`. It is not taken to be idle before it has been read. */
  #busyUntil = Number.POSITIVE_INFINITY;
  readonly #wait = new OldestWait();
  readonly #nextJob: NextJobReader;

  constructor(
    private readonly link: RedisLink,
    readonly keys: QueueKeys,
  ) {
    this.jobKeys = [keys.list, `${keys.list}:delayed`, `${keys.list}:reserved`];
    this.#nextJob = new NextJobReader(link, keys.list);
  }

  get isEmpty(): boolean {
    const { waiting, delayed, active } = this.#counts;
    return waiting === 0 && delayed === 0 && active === 0;
  }

  /** It has been empty for a while, so it is enough to ask whether any of its keys exists. */
  get isIdle(): boolean {
    return this.isEmpty && performance.now() > this.#busyUntil;
  }

  /** Takes note that none of its keys existed at `askedAt`. */
  async noteEmpty(askedAt: number): Promise<void> {
    await this.#wait.update(0, askedAt, async () => null);
  }

  /** Gives whether it is worth reading in the next poll too. */
  async read(): Promise<boolean> {
    const askedAt = this.link.now();
    const state = (): string => JSON.stringify([this.#counts, this.#wait.next?.readySince]);
    const before = state();
    this.#counts = await this.#readCounts(askedAt);
    const { waiting, active } = this.#counts;
    await this.#wait.update(waiting, askedAt, () => this.#nextJob.read(waiting ?? 0, Boolean(active)));
    if (!this.isEmpty) this.#busyUntil = performance.now() + busyMs;
    else if (this.#busyUntil === Number.POSITIVE_INFINITY) this.#busyUntil = 0;
    return this.isEmpty ? !this.isIdle : Boolean(active) || state() !== before;
  }

  observe(label: string, seenAt: number | undefined): QueueObservation {
    const { list, prefix, name } = this.keys;
    const { waiting, delayed, active, overdue, expired } = this.#counts;
    const { sec, bound } = this.#wait.at(this.link.now() - (seenAt === undefined ? 0 : Date.now() - seenAt));
    // Only a worker moves these back to the list, so they pile up when there is none.
    const stranded = active === expired ? (overdue ?? 0) + (expired ?? 0) : 0;
    const problems = [...this.#counts.problems];
    if (stranded) problems.push(`${plural(stranded, 'delayed or reserved job')} overdue, so no worker is polling it`);
    return {
      id: list,
      name: label,
      // On a cluster Laravel adds the braces by itself, from 13.5 on.
      alias: /^\{(.+)\}$/.exec(cleanName(name))?.[1],
      waiting,
      active,
      delayed,
      failed: null,
      oldestWaitSec: sec,
      seenAt,
      paused: null,
      jobsPerSec: null,
      errorsPerSec: null,
      consumers: null,
      ...(bound && { bounds: { oldestWaitSec: bound } }),
      ...(problems.length > 0 && { problem: problems.join('; ') }),
      facts: {
        Prefix: cleanName(prefix) || '(none)',
        'Delayed and due': formatCount(overdue),
        'Reservations expired': formatCount(expired),
      },
    };
  }

  async #readCounts(now: number): Promise<Counts> {
    const { client } = this.link;
    const { list } = this.keys;
    // An idle queue gets here where one command cannot span several, or when one of several has a key.
    if (this.isIdle && (await tryReply(client.exists(...this.jobKeys))) === 0) return noJobs;
    const problems: string[] = [];
    const size = async (part: string, command: Promise<number>): Promise<number | null> => {
      const reply = await tryReply(command);
      if (reply instanceof Unreadable) problems.push(`cannot read its ${part} jobs: ${reply.reason}`);
      return known(reply);
    };
    const readSet = async (part: string): Promise<[size: number | null, overdue: number | null]> => {
      const total = await size(part, client.zcard(`${list}:${part}`));
      return [
        total,
        total && known(await tryReply(client.zcount(`${list}:${part}`, '-inf', (now - overdueMs) / 1000))),
      ];
    };
    const [waiting, [delayed, overdue], [active, expired]] = await Promise.all([
      size('ready', client.llen(list)),
      readSet('delayed'),
      readSet('reserved'),
    ]);
    return { waiting, delayed, active, overdue, expired, problems };
  }
}
