import { asAmount, parseFields } from '../../../text/wire.ts';
import type { Keyspace } from './keyspace.ts';

export const mostMeasured = 1000;

/** Jobs that succeeded, and how long they ran in all. */
export type Work = { readonly jobs: number; readonly ms: number };

export type Snapshot = Work & { readonly time: number };

const noWork: Work = { jobs: 0, ms: 0 };

function workOf(throughput: unknown, meanMs: unknown): Work {
  const jobs = asAmount(throughput) ?? 0;
  return { jobs, ms: jobs * (asAmount(meanMs) ?? 0) };
}

function add(a: Work, b: Work): Work {
  return { jobs: a.jobs + b.jobs, ms: a.ms + b.ms };
}

export function parseSnapshot(json: string): Snapshot {
  const { throughput, runtime, time } = parseFields(json) ?? {};
  return { ...workOf(throughput, runtime), time: (asAmount(time) ?? 0) * 1000 };
}

/** A running total for one queue or class. `horizon:snapshot` deletes Horizon's own count, and then stores it. */
export class Throughput {
  /** It never goes down. Null before the first read. */
  total: Work | null = null;
  /** Horizon's own count, since its last snapshot. */
  current = noWork;
  #closed = noWork;
  /** The snapshots of the newest second that has one. */
  #newest: { readonly time: number; readonly members: readonly string[] } | null = null;
  #awaitsSnapshot = false;

  /** `subject` is "queue:mail" or "job:App\Jobs\SendMail". */
  constructor(
    private readonly space: Keyspace,
    private readonly subject: string,
  ) {}

  /** Gives how many jobs have succeeded since the last read. */
  async read(): Promise<number> {
    const { client } = this.space;
    const key = this.space.key(`snapshot:${this.subject}`);
    const [before, newest] = [this.total, this.#newest];
    // In this order no job is in both replies.
    const [members, [throughput, runtime]] = await Promise.all([
      newest ? client.zrangebyscore(key, newest.time / 1000, '+inf', 'LIMIT', 0, 100) : client.zrevrange(key, 0, 2),
      client.hmget(this.space.key(this.subject), 'throughput', 'runtime'),
    ]);
    const fresh = members.filter((member) => !newest?.members.includes(member)).map(parseSnapshot);
    this.#newest = { time: Math.max(newest?.time ?? 0, ...fresh.map(({ time }) => time)), members };
    const current = workOf(throughput, runtime);
    if (before && fresh.length > 0) this.#closed = fresh.reduce(add, this.#closed);
    else if (current.jobs < this.current.jobs) {
      this.#awaitsSnapshot = !this.#awaitsSnapshot;
      if (this.#awaitsSnapshot) return 0;
      // No snapshot has followed, so the metrics were cleared.
      this.#closed = add(this.#closed, this.current);
    }
    this.#awaitsSnapshot = false;
    this.current = current;
    const total = add(this.#closed, current);
    this.total = before && total.jobs < before.jobs ? before : total;
    return before ? this.total.jobs - before.jobs : 0;
  }
}

/** The queues or classes that Horizon has counts for. */
export class MeasuredNames {
  names: readonly string[] = [];
  isCut = false;
  #size = 0;

  constructor(
    private readonly space: Keyspace,
    private readonly kind: 'queue' | 'job',
  ) {}

  async read(): Promise<void> {
    const { space, kind } = this;
    const key = space.key(`measured_${kind}s`);
    const size = await space.client.scard(key);
    if (size === this.#size) return;
    const keys = await space.client.srandmember(key, mostMeasured);
    const start = space.key(`${kind}:`);
    this.isCut = size > mostMeasured;
    if (!this.isCut || this.names.length < mostMeasured)
      this.names = keys.flatMap((one) => (one.startsWith(start) ? one.slice(start.length) : [])).sort();
    this.#size = size;
  }
}
