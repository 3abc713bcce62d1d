import { getOrAdd } from '../../../collections.ts';
import type { JobClassObservation } from '../../../model/observation.ts';
import { cleanName } from '../../../text/clean.ts';
import { asAmount } from '../../../text/wire.ts';
import { readHash } from '../../../transports/redis/collections.ts';
import type { Keyspace } from './keyspace.ts';
import type { Heartbeat } from './process.ts';
import type { Counts } from './throughput.ts';

const minuteMs = 60_000;
/** Three fields for each class. */
const maxFields = 30_000;

/** Runs (failed ones too), failures, and the milliseconds of the runs that succeeded. */
type Tally = { p: number; f: number; ms: number };

/** What Sidekiq 7 and 8 have counted for each class over the last minute or two. */
export type ClassMetrics = {
  readonly tallies: ReadonlyMap<string, Readonly<Tally>>;
  /** How much time the tallies cover. Null when that cannot be told, as just after a start. */
  readonly spanMs: number | null;
  /** There are too many classes to read. */
  readonly cut?: true;
};

/** The key of one UTC minute in version 7, and in version 8. */
function minuteKeys(time: number): string[] {
  const date = new Date(time);
  const day = date.toISOString().slice(0, 10).replaceAll('-', '');
  const [hour, minute] = [date.getUTCHours(), String(date.getUTCMinutes())];
  return [`j|${day}|${hour}:${minute}`, `j|${day.slice(2)}|${hour}:${minute.padStart(2, '0')}`];
}

/** A minute holds what was flushed in it, and each flush holds one heartbeat's worth of jobs. */
function spanSince(start: number, beats: readonly Heartbeat[]): number | null {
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
  const hashes = await Promise.all(
    minutes
      .flatMap((minute) => minuteKeys(minute + skewMs))
      .map((key) => space.read('the metrics of job classes', readHash(space.client, space.key(key), maxFields))),
  );
  const tallies = new Map<string, Tally>();
  // A part would give false rates, even for the classes in it.
  if (hashes.some((hash) => hash?.cut)) return { tallies, spanMs: null, cut: true };
  for (const [field, value] of hashes.flatMap((hash) => [...(hash?.items ?? [])])) {
    const [, name, kind] = /^(.+)\|(p|f|ms)$/s.exec(field) ?? [];
    if (name === undefined) continue;
    const tally = getOrAdd(tallies, name, () => ({ p: 0, f: 0, ms: 0 }));
    tally[kind as keyof Tally] += asAmount(value) ?? 0;
  }
  const spanMs = spanSince(minutes[0] ?? now, beats);
  // A process whose heartbeat has come due since it was read may have flushed once more than is known.
  const due = beats.filter(({ beatAt, dialect }) => beatAt + dialect.beatMs < space.link.now());
  const doubtMs = due.reduce((sum, { dialect }) => sum + dialect.beatMs / beats.length, 0);
  return { tallies, spanMs: spanMs !== null && doubtMs <= spanMs / 20 ? spanMs : null };
}

function sum({ tallies }: ClassMetrics, kind: keyof Tally): number {
  return [...tallies.values()].reduce((total, tally) => total + tally[kind], 0);
}

/** Rates for all classes together. Null with no tallies: metrics may be switched off. */
export function overallRates(metrics: ClassMetrics): Counts | null {
  const { tallies, spanMs } = metrics;
  if (spanMs === null || tallies.size === 0) return null;
  return { jobs: (sum(metrics, 'p') * 1000) / spanMs, errors: (sum(metrics, 'f') * 1000) / spanMs };
}

/** Where the span is not known, each class gets its share of the measured `rates`. */
export function classReports(metrics: ClassMetrics, rates: Counts | null): JobClassObservation[] {
  const runs = sum(metrics, 'p');
  const perRun = metrics.spanMs !== null ? 1000 / metrics.spanMs : rates && runs > 0 ? rates.jobs / runs : null;
  return [...metrics.tallies].map(([name, { p, f, ms }]) => ({
    name: cleanName(name),
    jobsPerSec: perRun === null ? null : p * perRun,
    errorsPerSec: perRun === null ? null : f * perRun,
    meanMs: p > f ? ms / (p - f) : null,
  }));
}
