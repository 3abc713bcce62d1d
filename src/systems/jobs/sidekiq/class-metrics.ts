import { getOrAdd } from '../../../collections.ts';
import type { JobClassObservation, Percentiles } from '../../../model/observation.ts';
import { cleanName } from '../../../text/clean.ts';
import { asAmount } from '../../../text/wire.ts';
import { readHash } from '../../../transports/redis/collections.ts';
import { readDurations } from './durations.ts';
import type { Keyspace } from './keyspace.ts';
import type { Heartbeat } from './process.ts';
import type { Counts } from './throughput.ts';

export const minuteMs = 60_000;
/** Three fields for each class. */
export const maxFields = 30_000;
/** Durations are read for this many of the busiest classes. */
const maxHistograms = 100;

/** Runs (failed ones too), failures, and the milliseconds of the runs that succeeded. */
type ClassCounts = { p: number; f: number; ms: number; duration?: Percentiles };
type Field = 'p' | 'f' | 'ms';

/** What Sidekiq 7 and 8 have counted for each class over the last minute or two. */
export type ClassMetrics = {
  readonly counts: ReadonlyMap<string, Readonly<ClassCounts>>;
  /** How much time the counts cover. Null when that cannot be told, as just after a start. */
  readonly spanMs: number | null;
  /** There are too many classes to read. */
  readonly cut?: true;
};

/** The keys of one UTC minute: the hash of all classes, and each class's histogram. */
type MinuteKeys = { readonly hash: string; readonly histogram: (name: string) => string };

/** In version 7, and in version 8. */
export function minuteKeys(time: number): MinuteKeys[] {
  const date = new Date(time);
  const ymd = date.toISOString().slice(0, 10).replaceAll('-', '');
  const [day, hour, minute] = [date.getUTCDate(), date.getUTCHours(), date.getUTCMinutes()];
  const pad = (part: number): string => String(part).padStart(2, '0');
  return [
    { hash: `j|${ymd}|${hour}:${minute}`, histogram: (name) => `${name}-${pad(day)}-${pad(hour)}:${minute}` },
    { hash: `j|${ymd.slice(2)}|${hour}:${pad(minute)}`, histogram: (name) => `h|${name}-${day}-${hour}:${minute}` },
  ];
}

/** A minute holds what was flushed in it, and each flush holds one heartbeat's worth of jobs. */
export function spanSince(start: number, beats: readonly Heartbeat[]): number | null {
  const spans = beats
    .filter(({ startedAt, dialect }) => startedAt !== null && startedAt <= start - dialect.beatMs)
    .map(({ beatAt, dialect }) => Math.max(0, Math.floor((beatAt - start) / dialect.beatMs) + 1) * dialect.beatMs);
  return spans.length === 0 || spans.includes(0) ? null : spans.reduce((sum, span) => sum + span) / spans.length;
}

export async function readClassMetrics(
  space: Keyspace,
  beats: readonly Heartbeat[],
  skewMs: number,
): Promise<ClassMetrics> {
  const now = space.link.now();
  // Workers name the minutes by their own clocks.
  const thisMinute = now - ((now + skewMs) % minuteMs);
  const lastMinute = thisMinute - minuteMs;
  const isThisMinuteEnough = now - thisMinute >= minuteMs / 2 || spanSince(lastMinute, beats) === null;
  const minutes = isThisMinuteEnough && spanSince(thisMinute, beats) !== null ? [thisMinute] : [lastMinute, thisMinute];
  const keys = minutes.flatMap((minute) => minuteKeys(minute + skewMs));
  const hashes = await Promise.all(
    keys.map(({ hash }) =>
      space.read('the metrics of job classes', readHash(space.client, space.key(hash), maxFields)),
    ),
  );
  const counts = new Map<string, ClassCounts>();
  // A part would give false rates, even for the classes in it.
  if (hashes.some((hash) => hash?.cut)) return { counts, spanMs: null, cut: true };
  for (const [field, value] of hashes.flatMap((hash) => [...(hash?.items ?? [])])) {
    const [, name, kind] = /^(.+)\|(p|f|ms)$/s.exec(field) ?? [];
    if (name === undefined) continue;
    const ofClass = getOrAdd(counts, name, () => ({ p: 0, f: 0, ms: 0 }));
    ofClass[kind as Field] += asAmount(value) ?? 0;
  }
  const busiest =
    space.link.needs === 'everything' ? [...counts].sort(([, a], [, b]) => b.p - a.p).slice(0, maxHistograms) : [];
  await Promise.all(
    busiest.map(async ([name, ofClass]) => {
      const histograms = keys
        .filter((_, at) => hashes[at]?.items.has(`${name}|ms`))
        .map(({ histogram }) => histogram(name));
      ofClass.duration = await readDurations(space, histograms);
    }),
  );
  const spanMs = spanSince(minutes[0] ?? now, beats);
  // A process whose heartbeat has come due since it was read may have flushed once more than is known.
  const due = beats.filter(({ beatAt, dialect }) => beatAt + dialect.beatMs < space.link.now());
  const uncertainMs = due.reduce((sum, { dialect }) => sum + dialect.beatMs / beats.length, 0);
  return { counts, spanMs: spanMs !== null && uncertainMs <= spanMs / 20 ? spanMs : null };
}

function sum({ counts }: ClassMetrics, kind: Field): number {
  return [...counts.values()].reduce((total, ofClass) => total + ofClass[kind], 0);
}

/** Rates for all classes together. Null with no counts: metrics may be switched off. */
export function overallRates(metrics: ClassMetrics): Counts | null {
  const { counts, spanMs } = metrics;
  if (spanMs === null || counts.size === 0) return null;
  return { jobs: (sum(metrics, 'p') * 1000) / spanMs, errors: (sum(metrics, 'f') * 1000) / spanMs };
}

/** Where the span is not known, each class gets its share of the measured `rates`. */
export function classObservations(metrics: ClassMetrics, rates: Counts | null): JobClassObservation[] {
  const runs = sum(metrics, 'p');
  const perRun = metrics.spanMs !== null ? 1000 / metrics.spanMs : rates && runs > 0 ? rates.jobs / runs : null;
  return [...metrics.counts].map(([name, { p, f, ms, duration }]) => ({
    name: cleanName(name),
    jobsPerSec: perRun === null ? null : p * perRun,
    errorsPerSec: perRun === null ? null : f * perRun,
    meanMs: p > f ? ms / (p - f) : null,
    duration,
  }));
}
