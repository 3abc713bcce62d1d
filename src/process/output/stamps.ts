import { stampFormats } from './formats.ts';

/** A time as a line prints it. */
export type Stamp = {
  /** Milliseconds since 1970. Without a zone, it is the clock's reading taken as UTC. */
  readonly ms: number;
  /** What the line leaves out. Whatever lacks a year or a date lacks a zone too. */
  readonly lacks: 'nothing' | 'zone' | 'year' | 'date';
};

const minuteMs = 60_000;
const dayMs = 86_400_000;
const mayBeStamp = /\d|[A-Z][a-z]{2} /y;
const months = 'JanFebMarAprMayJunJulAugSepOctNovDec';

/** Reads the stamp that begins at `at`. `end` is where it ends. */
export function readStamp(text: string, at = 0): (Stamp & { readonly end: number }) | null {
  mayBeStamp.lastIndex = at;
  if (!mayBeStamp.test(text)) return null;
  for (const format of stampFormats) {
    format.lastIndex = at;
    const parts = format.exec(text)?.groups;
    if (!parts) continue;
    const { year, month = '1', day, hour, minute, second, fraction = '', half, zone } = parts;
    const monthIndex = month.length === 3 ? months.indexOf(month) / 3 : Number(month) - 1;
    const hours = half ? (Number(hour) % 12) + (half === 'PM' ? 12 : 0) : Number(hour);
    // "10:30" alone is more often part of a sentence.
    if (monthIndex > 11 || hours > 23 || !(day || second || half)) return null;
    const fullYear = year ? Number(year.padStart(4, '20')) : day ? 2000 : 1970;
    const milliseconds = Number(fraction.slice(0, 3).padEnd(3, '0'));
    const ms = Date.UTC(
      fullYear,
      monthIndex,
      Number(day ?? 1),
      hours,
      Number(minute),
      Number(second ?? 0),
      milliseconds,
    );
    const end = format.lastIndex;
    if (!year) return { ms, lacks: day ? 'year' : 'date', end };
    if (!zone || zone.includes('/')) return { ms, lacks: 'zone', end };
    const offset = zone.length > 3 ? Number(zone.slice(1, 3)) * 60 + Number(zone.slice(-2)) : 0;
    return { ms: ms - (zone[0] === '-' ? -offset : offset) * minuteMs, lacks: 'nothing', end };
  }
  return null;
}

/** A record's time: text, or a count since 1970 in seconds, milliseconds, microseconds or nanoseconds. */
export function stampOfValue(value: unknown): Stamp | null {
  if (typeof value !== 'string' && typeof value !== 'number') return null;
  const count = Number(value);
  if (Number.isNaN(count)) return readStamp(String(value));
  const ms = [count * 1000, count, count / 1000, count / 1e6].find((time) => time > 1e12 && time < 1e13);
  return ms === undefined ? null : { ms: Math.floor(ms), lacks: 'nothing' };
}

/** Minutes ahead of UTC, for the zones that are in use. */
const zoneOffsets = [
  ...Array.from({ length: 26 }, (_, at) => (at - 11) * 60),
  -210,
  -150,
  210,
  270,
  330,
  345,
  390,
  570,
  630,
];
/** How far a writer's clock may be ahead without being in another zone. */
const slackMs = 10 * minuteMs;
/** How old a last line may be, in a foreign zone, to show that the file is in that zone. */
const freshAge = { from: -30_000, to: 3 * minuteMs } as const;
/** How far out of order lines may be without belonging to another day or year. */
const disorderMs = 60 * minuteMs;

type Zone = number | 'local';

/** The time of a stamp in a zone. What it lacks is filled in so that it is the latest that is not after `limit`. */
function timeIn(zone: Zone, { ms, lacks }: Stamp, limit: number): number {
  if (lacks === 'nothing') return ms;
  const offsetAt = (time: number): number => (zone === 'local' ? -new Date(time).getTimezoneOffset() : zone) * minuteMs;
  let reading = ms;
  if (lacks !== 'zone') {
    const latest = limit + offsetAt(limit);
    const inYear = (back: number): number => new Date(ms).setUTCFullYear(new Date(latest).getUTCFullYear() - back);
    reading = lacks === 'date' ? latest - ((latest - ms) % dayMs) : inYear(inYear(0) > latest + dayMs ? 1 : 0);
  }
  return reading - offsetAt(reading - offsetAt(reading));
}

/**
 * An application need not print this machine's time. If its last line, read in some zone, was printed just as
 * the file was last written, that is its zone. Otherwise it is local or UTC, whichever comes nearer.
 */
function zoneOf(last: Stamp, writtenAt: number, mayBeFresh: boolean): Zone {
  const age = (zone: Zone): number => {
    const ageMs = writtenAt + slackMs - timeIn(zone, last, writtenAt + slackMs);
    return ageMs >= 0 ? ageMs : Number.POSITIVE_INFINITY;
  };
  const nearest = (zones: readonly Zone[]): Zone => zones.reduce((best, zone) => (age(zone) < age(best) ? zone : best));
  const [usual, any] = [nearest(['local', 0]), nearest(['local', ...zoneOffsets])];
  const isFresh = mayBeFresh && age(any) - slackMs >= freshAge.from && age(any) - slackMs <= freshAge.to;
  return isFresh || age(usual) === Number.POSITIVE_INFINITY ? any : usual;
}

/** Gives times to the entries of one file, going back from its end. */
export class LogClock {
  #zone: Zone | undefined;
  #next: number;
  #hasStamp = false;

  /** `writtenAt` is when the last of them was written, at the latest; with `mayBeFresh`, perhaps just then. */
  constructor(
    private readonly writtenAt: number,
    private readonly mayBeFresh = true,
  ) {
    this.#next = writtenAt;
  }

  /** Whether any entry has printed its time. */
  get hasStamp(): boolean {
    return this.#hasStamp;
  }

  /** What to tell the user, when the zone was taken to be neither this machine's nor UTC. */
  get zoneNotice(): string | null {
    const zone = this.#zone;
    if (typeof zone !== 'number' || zone === 0) return null;
    return `its times name no zone, and are read as UTC${zone > 0 ? '+' : ''}${zone / 60}, which fits its last line`;
  }

  /**
   * The times of entries, oldest first, that come just before those of the last call. One that prints no time has
   * that of the entry before it; those after the last stamp of all, the time of the last write.
   */
  timesOf(entries: readonly { readonly stamp: Stamp | null }[]): number[] {
    const times = new Array<number>(entries.length).fill(this.#next);
    for (let at = entries.length - 1, until = entries.length; at >= 0; at--) {
      const stamp = entries[at]?.stamp;
      if (!stamp) continue;
      if (stamp.lacks !== 'nothing') this.#zone ??= zoneOf(stamp, this.#next, this.mayBeFresh);
      const limit = Math.min(this.#next + disorderMs, this.writtenAt + slackMs);
      this.#next = timeIn(this.#zone ?? 0, stamp, limit);
      times.fill(this.#next, at, this.#hasStamp ? until : at + 1);
      this.#hasStamp = true;
      until = at;
    }
    const first = entries.findIndex(({ stamp }) => stamp !== null);
    return times.fill(this.#next, 0, Math.max(0, first));
  }
}

/** Merges lists by time. Each keeps its own order, which is truer than the times in it. */
export function mergeByTime<Item extends { readonly time: number }>(lists: readonly (readonly Item[])[]): Item[] {
  const filled = lists.filter((list) => list.length > 0);
  if (filled.length <= 1) return [...(filled[0] ?? [])];
  const ranked = filled.flatMap((list) => {
    let rank = Number.POSITIVE_INFINITY;
    const fromLast = list.toReversed().map((item) => {
      rank = Math.min(rank, item.time);
      return { rank, item };
    });
    return fromLast.reverse();
  });
  return ranked.sort((a, b) => a.rank - b.rank).map(({ item }) => item);
}
