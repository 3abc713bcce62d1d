import type { Fields } from '../../../text/wire.ts';

/** One of the programs that write Sidekiq's keys. */
export type Dialect = {
  readonly name: string;
  readonly beatMs: number;
  /** How long the process hash lives after each heartbeat. */
  readonly ttlMs: number;
  /** Added to the start times that it writes. */
  readonly epochMs: number;
  /** The suffixes that its hash of running jobs may have. */
  readonly workKeys: readonly string[];
  /** Its `stat:processed` leaves failures out. */
  readonly countsOnlySuccesses?: boolean;
  /** It never writes `stat:processed`. */
  readonly countsNothing?: boolean;
  /** Why it gets no signal through Redis. Left out for the real Sidekiq. */
  readonly noSignals?: string;
};

const oldSidekiq: Dialect = { name: 'Sidekiq', beatMs: 5000, ttlMs: 60_000, epochMs: 0, workKeys: ['work', 'workers'] };

export const dialects = {
  sidekiq6: oldSidekiq,
  sidekiq7: { ...oldSidekiq, beatMs: 10_000, workKeys: ['work'] },
  // Swift counts from 2001.
  lumpik: { ...oldSidekiq, name: 'Lumpik', epochMs: 978_307_200_000, noSignals: 'Lumpik ignores remote signals' },
  exq: { ...oldSidekiq, name: 'Exq', countsOnlySuccesses: true, noSignals: 'Exq cannot be stopped by a remote signal' },
  go: { ...oldSidekiq, name: 'go-workers2', noSignals: 'go-workers2 ignores remote signals' },
  rust: {
    ...oldSidekiq,
    name: 'sidekiq-rs',
    ttlMs: 30_000,
    countsNothing: true,
    noSignals: 'sidekiq-rs ignores remote signals',
  },
  other: {
    ...oldSidekiq,
    name: 'sidekiq.cr, another clone, or Sidekiq before 6.2',
    noSignals: 'it may be a clone such as sidekiq.cr, which the quiet signal would suspend',
  },
} as const satisfies Record<string, Dialect>;

/** None of them gives its name, so each is known by what it writes differently. */
export function dialectOf(info: Fields, hash: Fields): Dialect {
  if (hash.quit !== null) return dialects.lumpik;
  if ('Pid' in info) return dialects.go;
  if (typeof info.pid === 'string') return dialects.exq;
  if (info.tag === null) return dialects.rust;
  if (typeof info.pid !== 'number' || hash.quiet === null) return dialects.other;
  if (typeof info.version === 'string' && Number.parseInt(info.version, 10) >= 7) return dialects.sidekiq7;
  return hash.rss !== null && hash.rtt_us !== null ? dialects.sidekiq6 : dialects.other;
}
