import { getOrAdd, groupBy, sumKnown, unique } from '../../../collections.ts';
import type { ServiceObservation, WorkerExit } from '../../../model/observation.ts';
import type { JobCounter, OutputFigures } from '../../../process/output/counter.ts';
import type { Matchers } from '../../kit/output-matchers.ts';
import type { Daemon } from './daemon.ts';
import { isKept, type LogFile, logFiles, ownerOf } from './output/files.ts';
import { Follower } from './output/follower.ts';
import type { Slot } from './slots.ts';

/** The output of one slot, or of several that write to one file. */
type Stream = {
  readonly counter: JobCounter;
  slots: readonly Slot[];
  figures?: OutputFigures;
  /** Since watching began, and since its file was last rotated. */
  hasLines: boolean;
  /** The counter's `unended` before the last poll, and how many of those the exits of its workers explain. */
  unendedBefore: number;
  unendedAtExits: number;
  /** How many jobs the process had in hand that has just left its only slot. */
  heldAtExit?: number;
};

/** Looked through at the start, for a sign that the patterns fit a program. */
const pastBytes = 16_384;

const lowerBounds = { jobsPerSec: 'atLeast', errorsPerSec: 'atLeast' } as const;

function keyOf({ slots }: LogFile): string {
  return slots.map(({ address }) => address).join(' ');
}

/** Counts jobs and errors in what the workers print. */
export class JobCounts {
  readonly #follower = new Follower({ perFile: pastBytes, total: 2 ** 20 });
  #slots: readonly Slot[] = [];
  #files: readonly LogFile[] = [];
  #streams = new Map<string, Stream>();
  #streamsOf = new Map<string, Stream[]>();
  /** The addresses of workers of which some or all output cannot be counted. */
  #partial = new Set<string>();
  #lastPollAt = Number.NEGATIVE_INFINITY;

  constructor(private readonly matchers: Matchers) {}

  get isCounting(): boolean {
    return this.#streams.size > 0;
  }

  get problem(): string | null {
    return [...this.#streams.values()].map(({ counter }) => counter.matcher.problem).find(Boolean) ?? null;
  }

  /**
   * Counts the new lines, then lists the slots with `refresh`, which gives whether a process has started or ended.
   * In that order, a line that an earlier poll has read is surely from the process that this poll began with.
   */
  async update(daemon: Daemon, refresh: () => Promise<boolean>): Promise<boolean> {
    const before = new Map(daemon.slots.map((slot) => [slot.address, slot.pid]));
    for (const stream of this.#streams.values()) stream.unendedBefore = stream.counter.unended;
    let at = await this.#read(daemon);
    const hasChanged = await refresh();
    if (daemon.slots !== this.#slots) this.#arrange(daemon);
    if (hasChanged) at = await this.#read(daemon);
    const programOf = ({ slots: [slot] }: Stream): string => `${slot?.group}:${slot && daemon.programNameOf(slot)}`;
    const streams = [...this.#streams.values()];
    const matched = new Set(streams.filter(({ counter }) => counter.hasMatched).map(programOf));
    for (const stream of streams) {
      const [slot, other] = stream.slots;
      if (slot && !other && (before.get(slot.address) ?? slot.pid) !== slot.pid) this.#noteExit(stream, slot, at);
      stream.counter.hasMatched ||= matched.has(programOf(stream));
      stream.figures = stream.counter.figures(at);
    }
    this.#lastPollAt = at;
    return hasChanged;
  }

  /** Only for a slot whose output is all its own. */
  ofWorker({ address }: Slot): OutputFigures | undefined {
    const [stream, other] = this.#streamsOf.get(address) ?? [];
    const figures = stream?.slots.length === 1 && !other ? stream.figures : undefined;
    return figures && this.#partial.has(address)
      ? { ...figures, bounds: { ...figures.bounds, ...lowerBounds } }
      : figures;
  }

  /** For the slots of one service. */
  ofService(slots: readonly Slot[]): Pick<ServiceObservation, 'counters' | 'bounds'> | undefined {
    const streams = unique(slots.flatMap(({ address }) => this.#streamsOf.get(address) ?? []));
    const all = streams.flatMap(({ figures }) => figures ?? []);
    const running = slots.filter(({ pid }) => pid !== null);
    if (!all[0] || running.length === 0) return undefined;
    const sum = (name: 'jobs' | 'errors'): number | undefined =>
      sumKnown(all.map(({ counters }) => counters[name])) ?? undefined;
    const isPartial =
      running.some(({ address }) => this.#partial.has(address)) || all.some(({ bounds }) => bounds.jobsPerSec);
    return {
      counters: { at: all[0].counters.at, jobs: sum('jobs'), errors: sum('errors') },
      bounds: isPartial ? lowerBounds : {},
    };
  }

  /** For the process that has just left the slot. Unknown where its output leaves that open. */
  heldAtExit({ address }: Slot, how: WorkerExit['how']): number | undefined {
    const [stream, other] = this.#streamsOf.get(address) ?? [];
    if (!stream || other || this.#partial.has(address)) return undefined;
    return how === 'signal' || stream.counter.seesEveryEnd ? stream.heldAtExit : undefined;
  }

  close(): void {
    this.#follower.close();
  }

  /** Gives the time at which the files were as read: their sizes are taken first, and a slow link delays the rest. */
  async #read(daemon: Daemon): Promise<number> {
    const at = performance.now();
    if (daemon.slots.length === 0) return at;
    for (const { file, lines, gap } of await this.#follower.read(daemon, this.#files)) {
      const stream = this.#streams.get(keyOf(file)) as Stream;
      stream.counter.add(lines, at);
      if (gap) stream.counter.markGap(at);
      stream.hasLines = lines.length > 0 || (stream.hasLines && !gap);
    }
    // Supervisord does not serve rotated copies. Some slots of a shared file write to those, and an empty one's may.
    for (const file of this.#files) {
      const { counter, hasLines } = this.#streams.get(keyOf(file)) as Stream;
      if ((file.slots.length > 1 || !hasLines) && !this.#follower.isOnDisk(file)) counter.markGap(at);
    }
    return at;
  }

  #noteExit(stream: Stream, slot: Slot, at: number): void {
    const { counter, unendedBefore } = stream;
    const since = counter.inHandSince;
    // A job begun since the last poll may be the successor's.
    const wasInHand = since !== undefined && (slot.pid === null || since <= this.#lastPollAt);
    if (wasInHand) counter.abandon(at);
    // Starts that overlap at other times show a worker that does several jobs at once.
    const pairsUp = counter.seesJobsInHand && counter.hasMatched && unendedBefore === stream.unendedAtExits;
    stream.unendedAtExits += counter.unended - unendedBefore;
    const wasCut = wasInHand || counter.unended > unendedBefore;
    stream.heldAtExit = pairsUp && (wasCut || since === undefined) ? Number(wasCut) : undefined;
  }

  /** Works out which files are read, and which of them are counted together. */
  #arrange(daemon: Daemon): void {
    const { matchers } = this;
    const isCounted = (slot: Slot): boolean => matchers.for(daemon.commandOf(slot)) !== null;
    // Where two services write to one file, neither can be counted.
    const isUsable = (file: LogFile): boolean => ownerOf(file) !== null && file.slots.some(isCounted);
    // A framework prints its own job lines on stdout.
    const isNeeded = ({ channel }: LogFile): boolean => channel === 'stdout' || matchers.given !== null;
    const files = daemon.slots.some(isCounted) ? logFiles(daemon.slots).filter(isUsable).filter(isNeeded) : [];
    const paths = new Set(files.map(({ path }) => path));
    const isWhole = (slot: Slot): boolean => {
      const { stdout, stderr } = slot.logFiles;
      const hasStderr = paths.has(stderr) || (!isKept(stderr) && daemon.programOf(slot)?.redirectsStderr !== false);
      return isCounted(slot) && paths.has(stdout) && (hasStderr || !matchers.given);
    };
    const mayWork = (slot: Slot): boolean => isCounted(slot) || Boolean(daemon.commandOf(slot)?.profile);

    const earlier = this.#streams;
    this.#streams = new Map();
    this.#streamsOf = new Map();
    for (const [key, [file]] of groupBy(files, keyOf)) {
      const slots = file?.slots.filter(isCounted) ?? [];
      const stream = this.#streamFor(daemon, slots, earlier.get(key));
      this.#streams.set(key, stream);
      for (const { address } of slots) getOrAdd(this.#streamsOf, address, () => []).push(stream);
    }
    this.#partial = new Set(daemon.slots.flatMap((slot) => (mayWork(slot) && !isWhole(slot) ? slot.address : [])));
    this.#slots = daemon.slots;
    this.#files = files;
  }

  #streamFor(daemon: Daemon, slots: readonly Slot[], earlier: Stream | undefined): Stream {
    const first = slots[0] as Slot;
    const command = daemon.commandOf(first);
    let stream = earlier;
    if (stream?.counter.matcher !== this.matchers.for(command)) {
      const counter = this.matchers.counterFor(command, Boolean(daemon.programOf(first)?.wrapperRefusal)) as JobCounter;
      stream = { counter, slots, hasLines: false, unendedBefore: 0, unendedAtExits: 0 };
    }
    stream.slots = slots;
    stream.counter.writers = Math.max(1, slots.filter(({ state }) => state !== 'STOPPED' && state !== 'FATAL').length);
    return stream;
  }
}
