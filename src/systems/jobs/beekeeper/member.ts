import type { Bounds, Metrics } from '../../../model/metrics.ts';
import type { Facts, WorkerObservation } from '../../../model/observation.ts';
import { reportPeriodMs, type WorkerIdentity } from '../../../protocols/beekeeper/status.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatDuration, formatList } from '../../../text/format.ts';
import { asName } from '../../../text/wire.ts';

/** The workers of one pool id on one host. */
export type Pool = {
  readonly host: string;
  readonly id: string;
  /** Some worker of it has reported on this broker. The table also lists the pools of a group's other brokers. */
  firstHand: boolean;
  /** The last sweep that found a worker in it. */
  populatedAt: number;
};

/** A worker's second report may follow its first at once, and would then make a wild rate of a single call. */
const shortestPeriodMs = 2000;
/** An uncaught exception is counted twice. */
const errorBound: Bounds = { errorsPerSec: 'atMost' };

export function keyOf({ host, pool, pid }: Omit<WorkerIdentity, 'class'>): string {
  return `${host}:${pool}:${pid}`;
}

/** What is known of one worker. Times are on the monotonic clock, but for `seenAt` and `startedAt`. */
export class Member {
  readonly id: string;
  readonly service: string;
  /** From its own last report, or from the table until one is heard. Null while they cannot be trusted. */
  rates: Metrics | null = null;
  cpuPercent: number | null = null;
  memoryBytes: number | null = null;
  /** The table's CPU figure is false until then. */
  cpuFrom = 0;
  /** Its own last report on the present connection. */
  heardAt: number | null = null;
  /** Its first report of all, if we heard it. */
  bornAt: number | null = null;
  listed = false;
  /** Known from an earlier connection, and not seen on this one. */
  carriedOver = false;
  stuck = false;
  /** When someone was seen to ask for its restart. */
  stoppedAt: number | null = null;
  /** The table has it under a restart label, and it has not reported since. */
  labelled = false;
  #seenAt: number | undefined;
  #startedAt: number | null = null;
  #facts: Facts | undefined;
  readonly #host: string;
  readonly #pool: string;

  constructor(
    readonly identity: WorkerIdentity,
    readonly pool: Pool,
    /** It has been silent since then, as far as we could hear. */
    public silentSince: number,
  ) {
    this.id = cleanName(keyOf(identity), 600);
    this.service = cleanName(identity.class);
    this.#host = cleanName(identity.host);
    this.#pool = cleanName(identity.pool);
  }

  /** Takes its own report. The zeros of a `first` one say nothing. */
  hear(rates: Metrics, now: number, first: boolean): void {
    if (first) {
      this.bornAt = now;
      this.#startedAt = this.#seenAt = Date.now();
    } else if (this.bornAt === null || now - this.bornAt >= shortestPeriodMs) {
      this.rates = rates;
      this.#seenAt = Date.now();
    }
    this.heardAt = this.silentSince = now;
    this.stuck = this.carriedOver = this.labelled = false;
  }

  /** A supervisor's first CPU figure for a process covers its whole life, not one period. */
  distrustCpu(now: number): void {
    this.cpuPercent = null;
    this.cpuFrom = now + 2 * reportPeriodMs;
  }

  noteQueues(queues: unknown): void {
    if (this.#facts || !Array.isArray(queues) || queues.length === 0) return;
    this.#facts = { serves: formatList(queues.flatMap((queue) => asName(queue) ?? []).sort()) };
  }

  /** Without `withRates` they are withheld, as a sum over part of the fleet would read as a drop. */
  toReport(now: number, withRates: boolean, supervised: boolean): WorkerObservation {
    const rates = withRates && !this.stuck && (supervised || this.heardAt !== null) ? this.rates : null;
    const leaving = this.stoppedAt !== null || this.labelled;
    return {
      id: this.id,
      service: this.service,
      host: this.#host,
      pool: this.#pool,
      pid: this.identity.pid,
      startedAt: this.#startedAt,
      state: this.stuck ? 'stuck' : leaving ? 'draining' : 'running',
      reason: this.stuck ? this.#whyStuck(now, supervised) : leaving ? 'told to restart' : undefined,
      seenAt: this.#seenAt ?? (this.stuck ? Date.now() - (now - this.silentSince) : undefined),
      secondHand: this.pool.firstHand ? undefined : true,
      metrics: {
        jobsPerSec: rates?.jobsPerSec ?? null,
        notificationsPerSec: rates?.notificationsPerSec ?? null,
        errorsPerSec: rates?.errorsPerSec ?? null,
        loadPercent: rates?.loadPercent ?? null,
        cpuPercent: supervised ? this.cpuPercent : null,
        memoryBytes: supervised ? this.memoryBytes : null,
      },
      bounds: rates?.errorsPerSec ? errorBound : undefined,
      facts: this.#facts,
    };
  }

  #whyStuck(now: number, supervised: boolean): string {
    const silence = `${this.heardAt === null ? 'at least ' : ''}${formatDuration(now - this.silentSince)}`;
    return `no report for ${silence}: ${supervised ? 'a handler is blocking it' : 'it hangs, or has died'}`;
  }
}
