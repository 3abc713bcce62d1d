import { groupBy } from '../../../collections.ts';
import type { Bound } from '../../../model/metrics.ts';
import { asAmount } from '../../../text/wire.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import type { Attempt } from './attempts.ts';
import type { QueueKeys } from './keys.ts';

const jobsRemembered = 5000;

/** Tells a retry from a postponement by the job's count of attempts made, which only a failure raises. */
export class RetryChecker {
  readonly #counted = new Map<string, number>();
  /** What the last job that could be checked did. A job that has gone is taken to have done the same. */
  #postpones = false;

  constructor(
    private readonly client: RedisLink['client'],
    private readonly keys: QueueKeys,
    private readonly jobsCheckedAtOnce: number = 500,
  ) {}

  /** Leaves out the postponements. `bound` is set when some jobs could not be checked. */
  async check(all: readonly Attempt[]): Promise<{ attempts: Attempt[]; bound?: Bound }> {
    const returns = all.filter(({ ending }) => ending === 'retried');
    const jobs = [...groupBy(returns, ({ event }) => event.jobId)];
    const totals = await Promise.all(jobs.slice(0, this.jobsCheckedAtOnce).map(([id]) => this.#retriesOf(id)));
    const postponed = new Set<Attempt>();
    const unchecked = jobs.flatMap(([id, attempts], at) => {
      const total = totals[at] ?? null;
      if (total === null) return attempts;
      const before = this.#counted.get(id) ?? 0;
      // A count that fell belongs to a new job with the same id.
      const counted = total < before ? 0 : before;
      const surplus = attempts.slice(total - counted);
      for (const attempt of surplus) postponed.add(attempt);
      this.#postpones = surplus.length > 0;
      this.#remember(id, counted + attempts.length - surplus.length);
      return [];
    });
    if (this.#postpones) for (const attempt of unchecked) postponed.add(attempt);
    const attempts = all.filter((attempt) => !postponed.has(attempt));
    return unchecked.length === 0 ? { attempts } : { attempts, bound: this.#postpones ? 'atLeast' : 'atMost' };
  }

  /** Its id may be used again. */
  forget(jobId: string): void {
    this.#counted.delete(jobId);
  }

  async #retriesOf(id: string): Promise<number | null> {
    const key = this.keys.base + id;
    const reply = await tryReply(this.client.hmget(key, 'timestamp', 'atm', 'attemptsMade', 'finishedOn'));
    const [created, made, started, finished] = known(reply) ?? [];
    if (!created) return null;
    // BullMQ 4 counts every start, so there only a stored reason shows a failure.
    if (!made && started && known(await tryReply(this.client.hexists(key, 'failedReason'))) === 0) return 0;
    // The attempt that finished a job is counted too.
    return Math.max(0, Math.floor(asAmount(made ?? started) ?? 0) - (finished ? 1 : 0));
  }

  #remember(id: string, count: number): void {
    this.#counted.delete(id);
    if (count > 0) this.#counted.set(id, count);
    if (this.#counted.size > jobsRemembered) this.#counted.delete(this.#counted.keys().next().value ?? '');
  }
}
