import type { Counters } from '../../../model/metrics.ts';
import type { QueueObservation, RunningJob } from '../../../model/observation.ts';
import { parsePayload } from '../../../protocols/laravel/payload.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import { RuntimeMeter } from './job-classes.ts';
import { type Keyspace, toMs } from './keyspace.ts';

/** A payload can only be read whole. */
const sampleMs = { least: 3000, perByte: 0.01 };

/** Attempts that have ended for good, and the failures among them. */
export type Ended = { jobs: number; errors: number };

export function toCounters({ jobs, errors }: Ended, at: number): Counters {
  return { at, jobs, errors };
}

/** What Horizon counts of one queue, and what its jobs tell. */
export class HorizonQueue {
  readonly runtime: RuntimeMeter;
  /** Since we came, and in the latest poll. */
  readonly total: Ended = { jobs: 0, errors: 0 };
  latest: Ended = { jobs: 0, errors: 0 };
  oldestActive: RunningJob | undefined;
  /** Some of its jobs get a further attempt. Horizon counts only the last. */
  triesAgain = false;
  #sampleAt = 0;

  constructor(
    private readonly space: Keyspace,
    readonly name: string,
  ) {
    this.runtime = new RuntimeMeter(space, `queue:${name}`);
  }

  /** Call it once in each poll. */
  count(successes: number, errors: number): void {
    this.latest = { jobs: successes + errors, errors };
    this.total.jobs += successes + errors;
    this.total.errors += errors;
  }

  /** Looks at the job that has run longest, and at the delayed one that is due next. */
  async sample(row: QueueObservation): Promise<void> {
    const { client } = this.space;
    const oldest = this.oldestActive?.id;
    if (oldest && (!row.active || (await reservedAt(this.space, oldest)) === null)) this.oldestActive = undefined;
    if (performance.now() < this.#sampleAt || (!row.active && !row.delayed)) return;
    const first = async (part: string, size: number | null): Promise<string> =>
      (size && known(await tryReply(client.zrange(`${row.id}:${part}`, 0, '0')))?.[0]) || '';
    const texts = await Promise.all([
      first('reserved', row.active),
      first('delayed', this.triesAgain ? 0 : row.delayed),
    ]);
    this.#sampleAt = performance.now() + Math.max(sampleMs.least, texts.join('').length * sampleMs.perByte);
    const [running, delayed] = texts.map(parsePayload);
    this.triesAgain ||= Boolean(running?.mayRetry || delayed?.attempts);
    const id = running?.uuid;
    const startedAt = id ? await reservedAt(this.space, id) : null;
    this.oldestActive = running && id ? { id, name: running.name, queue: row.name, startedAt } : undefined;
  }
}

/** When a worker took the job, on our clock. */
export async function reservedAt(space: Keyspace, id: string): Promise<number | null> {
  const [status, time] = known(await tryReply(space.client.hmget(space.key(id), 'status', 'reserved_at'))) ?? [];
  const ms = status === 'reserved' ? toMs(time) : null;
  return ms && space.link.clock.toLocal(ms);
}
