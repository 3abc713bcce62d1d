import { getOrAdd, groupBy, sumKnown } from '../../../collections.ts';
import type { Bounds, Metrics } from '../../../fleet/metrics.ts';
import { RateMeter } from '../../../fleet/rate.ts';
import { JobCounter } from '../../../pool/output/counter.ts';
import { marks, type OutputMatcher } from '../../../pool/output/patterns.ts';
import type { Daemon } from '../daemon.ts';
import { programKey, type Slot } from '../slots.ts';
import { isKept, type LogFile, logFiles, ownerOf } from './files.ts';
import { Follower } from './follower.ts';
import type { Matchers } from './matchers.ts';

export type Figures = { readonly metrics: Partial<Metrics>; readonly bounds?: Bounds; readonly busy?: number };

const windowMs = 5000;
/** Looked through at the start, for a sign that the user's patterns fit a program. */
const pastBytes = 16_384;

/** Counts the jobs in the output of one slot, or of several that write to one file. */
class Tally {
  figures: Figures = { metrics: {} };
  sampling = false;
  /** A pattern has matched. Until then the program may well not be a worker, and zero would be false. */
  fits: boolean;
  gapAt = Number.NEGATIVE_INFINITY;
  readonly #counter: JobCounter;
  #meters = Tally.#newMeters();
  #pid: number | null = null;
  #begun = 0;
  #retried = 0;

  static #newMeters(): Record<'jobs' | 'errors' | 'busyMs', RateMeter> {
    return { jobs: new RateMeter(windowMs), errors: new RateMeter(windowMs), busyMs: new RateMeter(windowMs) };
  }

  constructor(
    readonly matcher: OutputMatcher,
    private readonly isLaravel: boolean,
    private readonly isStock: boolean,
  ) {
    this.#counter = new JobCounter(matcher);
    this.fits = isStock;
  }

  add(lines: readonly string[], writers: number): void {
    for (const bits of this.#counter.add(lines) ?? []) {
      this.fits ||= bits !== 0;
      if (!this.isStock) continue;
      // More jobs begun than there are workers: one threw and will be retried, which Laravel 8 does not print.
      if (bits & marks.start && this.#begun === writers) this.#retried++;
      else if (bits & marks.start) this.#begun++;
      else if (bits !== 0) this.#begun = Math.max(0, this.#begun - 1);
    }
  }

  measure(slots: readonly Slot[]): void {
    const now = performance.now();
    const totals = this.#counter.totals(now);
    const [only] = slots.length === 1 ? slots : [];
    // A new process is not to be blamed for the errors of the last one.
    if ((only && only.pid !== this.#pid) || this.matcher.problem) {
      if (this.#pid !== null) this.#begun = 0;
      this.#meters = Tally.#newMeters();
      this.#pid = only?.pid ?? null;
    }
    const rate = (name: 'jobs' | 'errors' | 'busyMs', extra = 0): number | null => {
      const total = totals[name];
      return total === null ? null : this.#meters[name].add(total + extra, now);
    };
    const [jobsPerSec, errorsPerSec] = [rate('jobs', this.#retried), rate('errors', this.#retried)];
    const timed = only && !this.isLaravel;
    const busyMsPerSec = timed ? rate('busyMs') : null;
    this.sampling = jobsPerSec === null && errorsPerSec === null && (totals.jobs ?? totals.errors) !== null;
    const lost = now - this.gapAt < windowMs ? 'atLeast' : undefined;
    this.figures = this.fits
      ? {
          metrics: { jobsPerSec, errorsPerSec, loadPercent: busyMsPerSec && Math.min(100, busyMsPerSec / 10) },
          // Lines are timed by the poll that finds them.
          bounds: { jobsPerSec: lost, errorsPerSec: lost, loadPercent: busyMsPerSec === null ? undefined : 'about' },
          busy: timed ? (totals.busy ?? undefined) : undefined,
        }
      : { metrics: {} };
  }
}

/** Jobs and errors a second, from what the workers print. */
export class JobRates {
  readonly #follower = new Follower({ perFile: pastBytes, total: 2 ** 20 });
  #tallies = new Map<string, Tally>();
  #tallyOf = new Map<Slot, Tally>();
  #shared = new Set<Tally>();
  #fitting = new Set<string>();

  constructor(private readonly matchers: Matchers) {}

  async update(daemon: Daemon): Promise<void> {
    const matcherOf = (slot: Slot): OutputMatcher | null => this.matchers.for(daemon.programOf(slot)?.command);
    const all = daemon.slots.some(matcherOf) ? logFiles(daemon.slots) : [];
    // Where two services write to one file, neither can be counted.
    const mixed = new Set(
      all.filter((file) => ownerOf(file) === null && file.channel === 'stdout').flatMap((file) => file.slots),
    );
    const counted = daemon.slots.filter(
      (slot) => matcherOf(slot) && !mixed.has(slot) && Object.values(slot.logFiles).some(isKept),
    );
    const sharing = new Set(all.filter((file) => file.slots.length > 1 && ownerOf(file) !== null).map(ownerOf));
    const units = groupBy(counted, (slot) => (sharing.has(slot.group) ? slot.group : slot.address));

    const tallies = new Map<string, Tally>();
    const tallyOf = new Map<Slot, Tally>();
    for (const [key, slots] of units) {
      const first = slots[0] as Slot;
      const matcher = matcherOf(first) as OutputMatcher;
      const isLaravel = Boolean(daemon.programOf(first)?.command.laravel);
      // Laravel prints its jobs on stdout.
      if (isLaravel && !isKept(first.logFiles.stdout)) continue;
      if (this.#tallies.get(key)?.matcher !== matcher) this.#tallies.delete(key);
      const tally = getOrAdd(this.#tallies, key, () => new Tally(matcher, isLaravel, matcher === this.matchers.stock));
      tallies.set(key, tally);
      for (const slot of slots) tallyOf.set(slot, tally);
    }
    const tallyFor = (file: LogFile): Tally | undefined =>
      tallyOf.get(file.slots.find((slot) => tallyOf.has(slot)) as Slot);
    const files = all.filter((file) => ownerOf(file) !== null && tallyFor(file));
    for (const { file, lines, gap } of await this.#follower.read(daemon, files)) {
      const tally = tallyFor(file) as Tally;
      tally.add(lines, Math.max(1, file.slots.filter((slot) => slot.pid !== null && tallyOf.has(slot)).length));
      if (gap) tally.gapAt = performance.now();
      if (tally.fits) this.#fitting.add(programKey(file.slots[0]));
    }
    this.#shared = new Set();
    for (const [key, tally] of tallies) {
      const slots = units.get(key) ?? [];
      tally.fits ||= slots.some((slot) => this.#fitting.has(programKey(slot)));
      tally.measure(slots);
      if (slots.length > 1) this.#shared.add(tally);
    }
    this.#tallies = tallies;
    this.#tallyOf = tallyOf;
  }

  get sampling(): boolean {
    return [...this.#tallyOf].some(([slot, tally]) => tally.sampling && slot.pid !== null);
  }

  get problem(): string | null {
    return [...this.#tallies.values()].find(({ matcher }) => matcher.problem)?.matcher.problem ?? null;
  }

  ofWorker(slot: Slot): Figures | undefined {
    const tally = this.#tallyOf.get(slot);
    return tally && !this.#shared.has(tally) ? tally.figures : undefined;
  }

  /** For the slots of one service. Undefined where their output is not counted. */
  ofService(slots: readonly Slot[]): Figures | undefined {
    const live = slots.filter((slot) => slot.pid !== null);
    const all = [...new Set(live.flatMap((slot) => this.#tallyOf.get(slot) ?? []))].filter(({ fits }) => fits);
    if (all.length === 0) return undefined;
    const metrics: Partial<Record<'jobsPerSec' | 'errorsPerSec', number | null>> = {};
    const bounds: Partial<Record<'jobsPerSec' | 'errorsPerSec', 'atLeast'>> = {};
    for (const name of ['jobsPerSec', 'errorsPerSec'] as const) {
      metrics[name] = sumKnown(all.map(({ figures }) => figures.metrics[name]));
      const isPartial = all.some(({ figures }) => figures.metrics[name] === null || figures.bounds?.[name]);
      if (isPartial && metrics[name] !== null) bounds[name] = 'atLeast';
    }
    return { metrics, bounds };
  }
}
