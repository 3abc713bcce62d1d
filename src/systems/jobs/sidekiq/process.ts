import { unique } from '../../../collections.ts';
import type { Facts, WorkerObservation } from '../../../model/observation.ts';
import { asPid } from '../../../process/pid.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatDuration } from '../../../text/format.ts';
import { member, members } from '../../../text/json-spans.ts';
import { asAmount, asFields, asName, type Fields, parseFields } from '../../../text/wire.ts';
import { type Dialect, dialectOf, dialects } from './dialects.ts';
import type { Keyspace } from './keyspace.ts';
import { asTime, Payload } from './payload.ts';

export const hashFields = ['info', 'beat', 'busy', 'quiet', 'quit', 'rss', 'rtt_us', 'concurrency'] as const;

/** A smaller difference between two clocks cannot be told from the delay of a heartbeat on its way. */
export const leastSkewMs = 1500;

/** What one heartbeat says. Times are on the Redis server's clock. */
export type Heartbeat = {
  readonly identity: string;
  readonly dialect: Dialect;
  readonly info: Fields;
  readonly beatAt: number;
  /** How far the worker's clock is ahead. */
  readonly skewMs: number;
  readonly startedAt: number | null;
  /** As written, to build keys from. */
  readonly queues: readonly string[];
  readonly concurrency: number | null;
  readonly busy: number | null;
  readonly quiet: boolean;
  readonly memoryBytes: number | null;
  readonly roundTripMs: number | null;
};

export type Work = { readonly payload: Payload; readonly queue: string | null; readonly startedAt: number | null };

function queuesOf(info: Fields): string[] {
  const capsules = Object.values(asFields(info.capsules) ?? {});
  const weighted = capsules.flatMap((capsule) => Object.keys(asFields(asFields(capsule)?.weights) ?? {}));
  const listed: unknown[] = Array.isArray(info.queues) ? info.queues : [];
  return unique([...listed, ...weighted]).filter((name): name is string => typeof name === 'string' && name !== '');
}

/** What tells a heartbeat's age: what PTTL gave at `now`, or how far its worker's clock is known to be ahead. */
export type Timing = { readonly ttlMs: number | null; readonly now: number } | { readonly skewMs: number };

function skewOf(stamped: number, dialect: Dialect, timing: Timing): number {
  if ('skewMs' in timing) return timing.skewMs;
  const { ttlMs, now } = timing;
  // Each beat renews the hash's expiry, which thus tells its age whatever the worker's clock says.
  const expires = ttlMs !== null && ttlMs >= 0 && ttlMs <= dialect.ttlMs;
  const aheadMs = expires ? stamped - (now - (dialect.ttlMs - ttlMs)) : Math.max(0, stamped - now);
  return Math.abs(aheadMs) < leastSkewMs ? 0 : aheadMs;
}

/** Null for a hash that no worker wrote. */
export function parseHeartbeat(identity: string, hash: Fields, timing: Timing): Heartbeat | null {
  const info = typeof hash.info === 'string' ? parseFields(hash.info) : null;
  const stamped = asTime(hash.beat);
  if (!info || stamped === null) return null;
  const dialect = dialectOf(info, hash);
  const skewMs = skewOf(stamped, dialect, timing);
  const startedAt = asTime(info.started_at);
  const roundTripUs = asAmount(hash.rtt_us);
  return {
    identity,
    dialect,
    info,
    beatAt: stamped - skewMs,
    skewMs,
    startedAt: startedAt === null ? null : startedAt + dialect.epochMs - skewMs,
    queues: queuesOf(info),
    concurrency: asAmount(hash.concurrency) ?? asAmount(info.concurrency),
    busy: asAmount(hash.busy),
    quiet: ['true', '1'].includes(String(hash.quiet ?? hash.quit)),
    // Zero is what a system writes that cannot measure it.
    memoryBytes: (asAmount(hash.rss) ?? 0) * 1024 || null,
    roundTripMs: roundTripUs ? roundTripUs / 1000 : null,
  };
}

/** One entry of a process's hash of running jobs. */
export function parseWork(text: string, { dialect, skewMs }: Heartbeat): Work {
  const { payload = text, queue, run_at: runAt } = parseFields(text) ?? {};
  // Lumpik and the oldest Sidekiq 6 nest the job as an object.
  const nested = typeof payload === 'string' ? undefined : member(members(text), 'payload');
  const startedAt = asTime(runAt);
  return {
    payload: new Payload(typeof payload === 'string' ? payload : text.slice(nested?.start, nested?.end)),
    queue: typeof queue === 'string' ? queue : null,
    startedAt: startedAt === null ? null : startedAt + dialect.epochMs - skewMs,
  };
}

/** A killed process leaves its keys behind, so only the age of its last heartbeat tells. */
export function livenessOf({ beatAt, dialect }: Heartbeat, now: number): 'alive' | 'late' | 'silent' {
  const beats = (now - beatAt) / dialect.beatMs;
  return beats > 3 ? 'silent' : beats > 2.2 ? 'late' : 'alive';
}

/** Why no signal may be sent to it through Redis. */
export function signalRefusal({ dialect, info }: Heartbeat): string | undefined {
  return info.embedded === true ? 'an embedded Sidekiq ignores remote signals' : dialect.noSignals;
}

function serviceOf({ info, dialect }: Heartbeat, namespace: string): string {
  return asName(info.tag) ?? (namespace || (dialect === dialects.other ? 'sidekiq' : dialect.name.toLowerCase()));
}

function factsOf(beat: Heartbeat): Facts {
  const { info, dialect, concurrency, roundTripMs, skewMs } = beat;
  const facts: Record<string, string> = {
    Runs: [dialect.name, asName(info.version), info.embedded === true && '(embedded)'].filter(Boolean).join(' '),
  };
  const labels = Array.isArray(info.labels) && cleanName(info.labels.map(asName).filter(Boolean).join(', '));
  const refusal = signalRefusal(beat);
  if (concurrency !== null) facts.Threads = String(concurrency);
  if (labels) facts.Labels = labels;
  facts.Heartbeat = `every ${formatDuration(dialect.beatMs)}`;
  if (roundTripMs !== null) facts['Redis round trip'] = `${roundTripMs.toFixed(1)} ms`;
  if (skewMs !== 0)
    facts.Clock = `${formatDuration(Math.abs(skewMs) + 500)} ${skewMs > 0 ? 'ahead of' : 'behind'} Redis`;
  if (refusal) facts['Remote signals'] = refusal;
  return facts;
}

export function workerObservation(beat: Heartbeat, work: readonly Work[] | null, space: Keyspace): WorkerObservation {
  const toLocal = (time: number | null): number | null => (time === null ? null : space.toLocal(time));
  const { info, busy, concurrency } = beat;
  return {
    id: beat.identity,
    label: cleanName(beat.identity),
    service: serviceOf(beat, space.namespace),
    host: asName(info.hostname),
    pool: null,
    pid: asPid(info.pid ?? info.Pid),
    startedAt: toLocal(beat.startedAt),
    state: beat.quiet ? 'draining' : 'running',
    reason: beat.quiet ? 'quiet: it takes no new jobs' : undefined,
    seenAt: space.toLocal(beat.beatAt),
    metrics: {
      loadPercent: busy !== null && concurrency ? Math.min(100, (100 * busy) / concurrency) : null,
      memoryBytes: beat.memoryBytes,
    },
    busy: busy ?? undefined,
    jobs: work?.map(({ payload, queue, startedAt }) => ({
      id: payload.id,
      name: payload.name,
      queue: asName(queue),
      startedAt: toLocal(startedAt),
    })),
    queues: beat.queues.map((name) => cleanName(name)),
    facts: factsOf(beat),
  };
}
