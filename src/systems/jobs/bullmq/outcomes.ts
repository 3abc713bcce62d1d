import { groupBy } from '../../../collections.ts';
import { asAmount } from '../../../text/wire.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import type { QueueKeys } from './keys.ts';
import type { QueueEvent } from './stream.ts';

/** How the attempts in a stretch of events ended. */
export type Outcomes = {
  readonly completed: number;
  /** Failures of a last attempt. */
  readonly failed: readonly QueueEvent[];
  readonly stalled: readonly QueueEvent[];
  /** Failures of an attempt that another follows. */
  readonly retried: readonly QueueEvent[];
};

/**
 * Takes events oldest first. BullMQ has no event for a failed attempt that will be retried: the job only goes
 * back to `waiting` or `delayed`. So does one that postpones itself, so `retried` holds both kinds here.
 */
export function sortOutcomes(events: readonly QueueEvent[]): Outcomes {
  const outcomes = { completed: 0, failed: [], stalled: [], retried: [] } as {
    completed: number;
  } & Record<'failed' | 'stalled' | 'retried', QueueEvent[]>;
  // One script writes both events of a pair, so they are neighbours.
  const pairs = (at: number, name: string, jobId: string): boolean =>
    events[at]?.name === name && events[at]?.jobId === jobId;
  for (const [at, event] of events.entries()) {
    const { name, jobId, prev } = event;
    if (name === 'completed') outcomes.completed++;
    else if (name === 'failed' || name === 'stalled') outcomes[name].push(event);
    else if (name === 'delayed' && !pairs(at - 1, 'added', jobId)) outcomes.retried.push(event);
    else if (name === 'waiting' && prev === 'active' && !pairs(at + 1, 'stalled', jobId)) outcomes.retried.push(event);
  }
  return outcomes;
}

const jobsCheckedAtOnce = 500;
const jobsRemembered = 5000;

type CheckedRetries = {
  readonly retried: readonly QueueEvent[];
  /** Set when some jobs could not be checked, which makes the count a bound. */
  readonly bound: 'atLeast' | 'atMost' | null;
};

/** Tells a retry from a postponement by the job's count of attempts made, which only a failure raises. */
export class RetryChecker {
  readonly #counted = new Map<string, number>();
  /** What the last job that could be checked did. A job that has gone is taken to have done the same. */
  #postpones = false;

  constructor(
    private readonly client: RedisLink['client'],
    private readonly keys: QueueKeys,
  ) {}

  async check(returns: readonly QueueEvent[]): Promise<CheckedRetries> {
    const jobs = [...groupBy(returns, (event) => event.jobId)];
    const totals = await Promise.all(jobs.slice(0, jobsCheckedAtOnce).map(([id]) => this.#retriesOf(id)));
    const retried: QueueEvent[] = [];
    const unchecked: QueueEvent[] = [];
    for (const [at, [id, events]] of jobs.entries()) {
      const total = totals[at] ?? null;
      if (total === null) {
        unchecked.push(...events);
        continue;
      }
      const before = this.#counted.get(id) ?? 0;
      // A count that fell belongs to a new job with the same id.
      const counted = total < before ? 0 : before;
      const fresh = events.slice(0, total - counted);
      retried.push(...fresh);
      this.#postpones = fresh.length < events.length;
      this.#remember(id, counted + fresh.length);
    }
    if (unchecked.length === 0) return { retried, bound: null };
    return this.#postpones ? { retried, bound: 'atLeast' } : { retried: [...retried, ...unchecked], bound: 'atMost' };
  }

  /** Its id may be used again. */
  forget(jobId: string): void {
    this.#counted.delete(jobId);
  }

  async #retriesOf(id: string): Promise<number | null> {
    const reply = await tryReply(this.client.hmget(this.keys.base + id, 'timestamp', 'atm', 'finishedOn'));
    const [created, made, finished] = known(reply) ?? [];
    // The attempt that finished a job is counted too.
    return created ? Math.max(0, Math.floor(asAmount(made) ?? 0) - (finished ? 1 : 0)) : null;
  }

  #remember(id: string, count: number): void {
    this.#counted.delete(id);
    if (count > 0) this.#counted.set(id, count);
    if (this.#counted.size > jobsRemembered) this.#counted.delete(this.#counted.keys().next().value ?? '');
  }
}
