import type { JobClassObservation } from '../../../model/observation.ts';
import { formatDuration } from '../../../text/format.ts';
import { asAmount } from '../../../text/wire.ts';
import { type ClassMetrics, classObservations, overallRates, readClassMetrics } from './class-metrics.ts';
import { dialects } from './dialects.ts';
import { Interruptions } from './interruptions.ts';
import type { Keyspace } from './keyspace.ts';
import type { Roster } from './roster.ts';
import { type Counts, ThroughputMeter, type TimeSpan } from './throughput.ts';

const classesEveryMs = 3000;
/** A failed job stays in the retry set for at least this long. */
const storedMs = 15_000;
const subjects = { jobs: 'the count of processed jobs', errors: 'the count of failed jobs' };

export type RateReading = {
  /** Since the counters were last reset. */
  readonly totals: Counts | null;
  readonly perSec: Counts | null;
  /** Some failures may be missing from `perSec`. */
  readonly omitsErrors?: boolean;
  /** `perSec` is not measured yet, but taken from Sidekiq's own metrics of the last minute. */
  readonly isAverage?: true;
  readonly classes: readonly JobClassObservation[];
  /** Why `perSec` is unknown. */
  readonly unknown?: string;
  /** Set while the rates are being measured: how long that takes. */
  readonly leastWindowMs?: number;
  /** For one who asks once and gets no measured rate. */
  readonly notice?: string;
};

/** Throughput and errors, for the whole installation and for each class of job. */
export class Rates {
  readonly #meter = new ThroughputMeter();
  readonly #interruptions = new Interruptions();
  #processed: number | null = null;
  #classes: ClassMetrics = { counts: new Map(), spanMs: null };
  #classesDueAt = 0;
  /** The processes as they were when the counters, and the classes, were last read. */
  #readFor: { counters?: unknown; classes?: unknown; processed?: number | null } = {};
  #reading: RateReading | null = null;

  constructor(
    private readonly space: Keyspace,
    private readonly roster: Roster,
  ) {}

  get hasTooManyClasses(): boolean {
    return this.#classes.cut === true;
  }

  /** The time that the rates cover, or the last few seconds while none are measured. */
  span(): TimeSpan {
    const now = this.space.link.now();
    return this.#meter.span ?? { from: now - storedMs, to: now };
  }

  /** Call it right after the roster's refresh. Workers count only as they beat or leave, so only then is there news. */
  async read(): Promise<RateReading> {
    const { live } = this.roster;
    const { counters, classes } = this.#readFor;
    const areClassesDue = classes !== live && this.#areClassesDue();
    if (!this.#reading || !live?.length || counters !== live || areClassesDue) {
      this.#reading = await this.#measure();
      this.#readFor.counters = live;
    }
    return this.#reading;
  }

  async #measure(): Promise<RateReading> {
    const { space, roster } = this;
    const beats = (roster.live ?? []).map(({ beat }) => beat);
    const [processed, errors] = await Promise.all([
      this.#counter('processed', subjects.jobs),
      this.#counter('failed', subjects.errors),
      this.#readClasses(),
    ]);
    this.#processed = processed;
    if (processed === null || errors === null) {
      const reason = space.problem(subjects.jobs) ?? space.problem(subjects.errors) ?? 'they hold no number';
      return {
        totals: null,
        perSec: null,
        classes: classObservations(this.#classes, null),
        unknown: `Sidekiq's counters cannot be read: ${reason}.`,
      };
    }
    const totals = {
      jobs: processed + (beats.length > 0 && beats.every(({ dialect }) => dialect.countsOnlySuccesses) ? errors : 0),
      errors,
    };
    const uncounted = beats.find(({ dialect }) => dialect.countsNothing);
    if (uncounted || !roster.live) {
      const unknown = uncounted
        ? `${uncounted.dialect.name} counts no jobs.`
        : 'Rates need the heartbeats, which cannot be read.';
      return { totals, perSec: null, classes: [], unknown };
    }
    const now = space.link.now();
    const failures = this.#interruptions.subtractFrom(errors, beats, now);
    const measured = this.#meter.add({ ...totals, errors: failures }, roster.beats, now);
    const omitsErrors = this.#interruptions.lastAt > this.span().from;
    const classes = classObservations(this.#classes, measured);
    if (measured) return { totals, perSec: measured, omitsErrors, classes };
    if (beats.length === 0) return { totals, perSec: null, classes, unknown: 'No process is running.' };

    const beatMs = Math.max(...beats.map(({ dialect }) => dialect.beatMs));
    const window = `--window ${beatMs / 1000 + 1}`;
    const stored = beats.every(({ dialect }) => dialect === dialects.sidekiq7) ? overallRates(this.#classes) : null;
    if (stored) {
      const notice = `rates are averages over the last ${formatDuration(this.#classes.spanMs)}; ${window} measures the present ones`;
      return { totals, perSec: stored, isAverage: true, classes, leastWindowMs: beatMs, notice };
    }
    const cause = `count jobs only once every ${formatDuration(beatMs)}`;
    return {
      totals,
      perSec: null,
      classes,
      leastWindowMs: beatMs,
      unknown: `Warming up: workers ${cause}.`,
      notice: `rates are unknown because workers ${cause}; use ${window} or more`,
    };
  }

  async #counter(name: string, subject: string): Promise<number | null> {
    const { space } = this;
    // A counter that was never written is zero.
    return asAmount(
      await space.read(
        subject,
        space.client.get(space.key(`stat:${name}`)).then((value) => value ?? 0),
      ),
    );
  }

  /** Where no class was counted and no job has run since, there is nothing to read. */
  #areClassesDue(): boolean {
    const mayHaveCounts = this.#classes.counts.size > 0 || this.#readFor.processed !== this.#processed;
    return mayHaveCounts && performance.now() >= this.#classesDueAt && this.space.link.needs !== 'jobs';
  }

  async #readClasses(): Promise<void> {
    if (!this.#areClassesDue()) return;
    this.#readFor.processed = this.#processed;
    this.#classesDueAt = performance.now() + classesEveryMs;
    this.#readFor.classes = this.roster.live;
    const beats = (this.roster.live ?? []).map(({ beat }) => beat);
    this.#classes = await readClassMetrics(this.space, beats, this.roster.skewMs);
  }
}

/** Where the counted errors may be too few, the stored failures are the least that there were. */
export function withStoredErrors(rates: RateReading, storedPerSec: number): RateReading {
  const { perSec, omitsErrors, isAverage } = rates;
  // Sidekiq's metrics miss a job that fails before it starts, as one of an unknown class does.
  if (!perSec || !(omitsErrors || (isAverage && storedPerSec > 2 * perSec.errors))) return rates;
  const errors = Math.max(perSec.errors, storedPerSec);
  return { ...rates, omitsErrors: true, perSec: { errors, jobs: Math.max(perSec.jobs, errors) } };
}
