import { getOrAdd, groupBy, sumKnown, unique } from '../../../../collections.ts';
import type { OutputMatcher } from '../../../../process/output/patterns.ts';
import type { Daemon } from '../daemon.ts';
import { programKey, type Slot } from '../slots.ts';
import { isKept, type LogFile, logFiles, ownerOf } from './files.ts';
import { Follower } from './follower.ts';
import type { Matchers } from './matchers.ts';
import { type Figures, Tally } from './tally.ts';

/** Looked through at the start, for a sign that the user's patterns fit a program. */
const pastBytes = 16_384;

/** Jobs and errors a second, from what the workers print. */
export class JobRates {
  readonly #follower = new Follower({ perFile: pastBytes, total: 2 ** 20 });
  #slots: readonly Slot[] = [];
  #files: readonly LogFile[] = [];
  #units = new Map<string, Slot[]>();
  #tallies = new Map<string, Tally>();
  #tallyOf = new Map<Slot, Tally>();
  /** The programs in whose output a pattern has matched. */
  readonly #fitting = new Set<string>();

  constructor(private readonly matchers: Matchers) {}

  async update(daemon: Daemon): Promise<void> {
    if (daemon.slots !== this.#slots) this.#arrange(daemon);
    for (const { file, lines, gap } of await this.#follower.read(daemon, this.#files)) {
      const tally = this.#tallyFor(file) as Tally;
      tally.add(lines, Math.max(1, file.slots.filter((slot) => slot.pid !== null && this.#tallyOf.has(slot)).length));
      if (gap) tally.gapAt = performance.now();
      if (tally.fits) this.#fitting.add(programKey(file.slots[0]));
    }
    // Once a shared file has been rotated, some slots write to its copies, which Supervisord does not serve.
    for (const file of this.#files) {
      if (file.slots.length > 1 && !this.#follower.isOnDisk(file))
        (this.#tallyFor(file) as Tally).gapAt = performance.now();
    }
    for (const [key, tally] of this.#tallies) {
      const slots = this.#units.get(key) ?? [];
      tally.fits ||= slots.some((slot) => this.#fitting.has(programKey(slot)));
      tally.measure(slots.map((slot) => slot.pid));
    }
  }

  get isCounting(): boolean {
    return this.#tallies.size > 0;
  }

  #tallyFor(file: LogFile): Tally | undefined {
    return this.#tallyOf.get(file.slots.find((slot) => this.#tallyOf.has(slot)) as Slot);
  }

  /** Works out which files are read, and which slots are counted together. */
  #arrange(daemon: Daemon): void {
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
    this.#slots = daemon.slots;
    this.#units = units;
    this.#tallies = tallies;
    this.#tallyOf = tallyOf;
    this.#files = all.filter((file) => ownerOf(file) !== null && this.#tallyFor(file));
  }

  get sampling(): boolean {
    return [...this.#tallyOf].some(([slot, tally]) => tally.sampling && slot.pid !== null);
  }

  get problem(): string | null {
    return [...this.#tallies.values()].find(({ matcher }) => matcher.problem)?.matcher.problem ?? null;
  }

  ofWorker(slot: Slot): Figures | undefined {
    return this.#tallyOf.get(slot)?.ofProcess;
  }

  /** For the slots of one service. Undefined where their output is not counted. */
  ofService(slots: readonly Slot[]): Figures | undefined {
    const all = unique(slots.flatMap((slot) => this.#tallyOf.get(slot) ?? [])).filter(({ fits }) => fits);
    if (all.length === 0 || slots.every((slot) => slot.pid === null)) return undefined;
    const metrics: Partial<Record<'jobsPerSec' | 'errorsPerSec', number | null>> = {};
    const bounds: Partial<Record<'jobsPerSec' | 'errorsPerSec', 'atLeast'>> = {};
    for (const name of ['jobsPerSec', 'errorsPerSec'] as const) {
      metrics[name] = sumKnown(all.map(({ overall }) => overall.metrics[name]));
      const isPartial = all.some(({ overall }) => overall.metrics[name] === null || overall.bounds?.[name]);
      if (isPartial && metrics[name] !== null) bounds[name] = 'atLeast';
    }
    return { metrics, bounds };
  }
}
