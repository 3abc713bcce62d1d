import { type Bounds, type Metrics, unknownMetrics } from '../../../model/metrics.ts';
import type { Facts, WorkerObservation, WorkerState } from '../../../model/observation.ts';
import { reportPeriodMs, type WorkerIdentity } from '../../../protocols/beekeeper/status.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatDuration } from '../../../text/format.ts';
import { supervisorClass } from './classes.ts';
import type { Patience } from './patience.ts';
import { noRates, Rates } from './rates.ts';
import { claimsNoWork } from './stale-rate-checks.ts';

/** The workers of one pool id on one host. */
export type Pool = {
  readonly host: string;
  readonly id: string;
  /** The same two, cleaned. */
  readonly shown: { readonly host: string; readonly pool: string };
  /** By pid. */
  readonly members: Map<number, Member>;
  /** Some worker of it has reported on this broker. The table also lists the pools of a group's other brokers. */
  firstHand: boolean;
  /** The last sweep that found a worker in it. */
  populatedAt: number;
};

/** The workers of one class. */
export type Service = {
  readonly workerClass: string;
  /** The same, cleaned. */
  readonly name: string;
  readonly members: Set<Member>;
  readonly patience: Patience;
  /** The last report with errors. */
  erredAt: number;
  /** When its workers' figures were last taken. */
  figuresAt: number;
};

/** What tells a worker from all others. */
export type Place = Omit<WorkerIdentity, 'class'>;

/** A worker's second report may follow its first at once, and would then make a wild rate of a single call. */
const shortestPeriodMs = 2000;
/** An uncaught exception is counted twice. */
const errorBound: Bounds = { errorsPerSec: 'atMost' };
/** The table cannot tell an idle worker from one whose last report covered only an instant. */
const unconfirmedZeros: Bounds = {
  jobsPerSec: 'atLeast',
  notificationsPerSec: 'atLeast',
  errorsPerSec: 'atLeast',
  loadPercent: 'atLeast',
};

export function keyOf({ host, pool, pid }: Place): string {
  return `${host}:${pool}:${pid}`;
}

/** What is known of one worker. Times are on the monotonic clock, but for `seenAt` and `startedAt`. */
export class Member {
  readonly id: string;
  /** From its own last report, or from the table until one is heard. Null while they cannot be trusted. */
  rates: Rates | null = null;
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
  /** It has missed a report, so it is in a call, or stuck. */
  isLate = false;
  stuck = false;
  /** When someone was seen to ask for its restart. */
  stoppedAt: number | null = null;
  /** The table has it under a restart label, and it has not reported since. */
  labelled = false;
  /** Its queues, once it has named them. Workers with the same ones share this. */
  facts: Facts | undefined;
  /** The time that `rates` cover, once they are from its own reports. */
  #periodMs = 0;
  #seenAt = Number.NaN;
  #startedAt: number | null = null;
  /** The last observation, and what it was made from. */
  #observed: WorkerObservation | undefined;
  #observedAt = 0;
  #observedFlags = 0;

  constructor(
    readonly service: Service,
    readonly pool: Pool,
    readonly pid: number,
    /** It has been silent since then, as far as we could hear. */
    public silentSince: number,
  ) {
    this.id = cleanName(keyOf(this.identity), 600);
  }

  get identity(): WorkerIdentity {
    return { class: this.service.workerClass, host: this.pool.host, pool: this.pool.id, pid: this.pid };
  }

  get isSupervisor(): boolean {
    return this.service.workerClass === supervisorClass;
  }

  /** Takes its own report. The zeros of a `first` one say nothing. */
  hear(rates: Metrics, now: number, first: boolean): void {
    if (first) {
      this.bornAt = now;
      this.#startedAt = this.#seenAt = Date.now();
    } else if (this.bornAt === null || now - this.bornAt >= shortestPeriodMs) {
      // After a long call its timer catches up, with a report that covers less than a period, or only an instant.
      const sinceMs = this.heardAt === null ? Math.max(reportPeriodMs, now - this.silentSince) : now - this.heardAt;
      const isPart = sinceMs < reportPeriodMs - 500 && this.heardAt !== this.bornAt && this.rates !== null;
      this.#periodMs = isPart ? this.#periodMs + sinceMs : sinceMs;
      this.rates ??= new Rates();
      this.rates.take(rates, isPart ? sinceMs / Math.max(1, this.#periodMs) : 1);
      this.#seenAt = Date.now();
    }
    this.heardAt = this.silentSince = now;
    this.stuck = this.isLate = this.carriedOver = this.labelled = false;
  }

  /** A supervisor's first CPU figure for a process covers its whole life, not one period. */
  distrustCpu(now: number): void {
    this.cpuPercent = null;
    this.cpuFrom = now + 2 * reportPeriodMs;
  }

  /**
   * New figures are taken only when `figuresAt` moves, or its state does. Without `withRates` they are withheld, as
   * a sum over part of the fleet would read as a drop.
   */
  toObservation(now: number, figuresAt: number, withRates: boolean, supervised: boolean): WorkerObservation {
    const isTrusted = this.heardAt !== null || (supervised && !this.isLate);
    const hasRates = withRates && !this.stuck && isTrusted && this.rates !== null;
    const state = this.stuck ? 'stuck' : this.stoppedAt !== null || this.labelled ? 'draining' : 'running';
    // The reason for being stuck changes with the time.
    const at = Math.trunc(this.stuck ? now : figuresAt);
    // Not `keepUnchanged`, which would keep two more objects and a list for every worker.
    const flags =
      Number(hasRates) | (Number(supervised) << 1) | (Number(this.isLate) << 2) | (Number(this.pool.firstHand) << 3);
    if (this.#observed?.state !== state || this.#observedAt !== at || this.#observedFlags !== flags) {
      this.#observed = this.#build(hasRates ? this.rates : null, state, supervised, at);
      this.#observedAt = at;
      this.#observedFlags = flags;
    }
    return this.#observed;
  }

  #build(rates: Rates | null, state: WorkerState, supervised: boolean, now: number): WorkerObservation {
    const { cpuPercent, memoryBytes } = supervised ? this : unknownMetrics;
    const metrics = (rates ?? noRates).toMetrics(cpuPercent, memoryBytes);
    const isUnconfirmed = this.heardAt === null && claimsNoWork(metrics);
    const bounds = metrics.errorsPerSec ? errorBound : isUnconfirmed ? unconfirmedZeros : undefined;
    const worker: WorkerObservation = {
      id: this.id,
      service: this.service.name,
      host: this.pool.shown.host,
      pool: this.pool.shown.pool,
      pid: this.pid,
      startedAt: this.#startedAt,
      state,
      seenAt: this.#seenAt || (this.stuck ? Date.now() - (now - this.silentSince) : undefined),
      metrics,
      facts: this.facts,
    };
    if (state === 'running' && !this.isLate && this.pool.firstHand && !bounds) return worker;
    return {
      ...worker,
      reason: this.stuck ? this.#whyStuck(now, supervised) : state === 'draining' ? 'told to restart' : undefined,
      busy: this.isLate && !this.stuck ? 1 : undefined,
      indirect: this.pool.firstHand ? undefined : true,
      bounds,
    };
  }

  #whyStuck(now: number, supervised: boolean): string {
    const silence = `${this.heardAt === null ? 'at least ' : ''}${formatDuration(now - this.silentSince)}`;
    return `no report for ${silence}: ${supervised ? 'a handler is blocking it' : 'it hangs, or has died'}`;
  }
}
