import type { WorkerObservation } from '../../../model/observation.ts';
import { formatCount, formatDuration, formatList, plural } from '../../../text/format.ts';
import { type Listing, readHash, WatchedSet } from '../../../transports/redis/collections.ts';
import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { Keyspace } from './keyspace.ts';
import { type Heartbeat, hashFields, parseHeartbeat, parseWork, pulseOf, type Work, workerReport } from './process.ts';

const maxProcesses = 20_000;
const maxThreads = 5000;
/** How soon a member that had no hash is looked at again. */
const absentRestMs = 5000;
/** A heartbeat that is due later than this shows that the clock was set back. */
const longestRestMs = 12_000;

const subject = 'the processes';

export type Process = {
  readonly beat: Heartbeat;
  readonly report: WorkerObservation;
  /** The queue of each running job. Null where the jobs cannot be read. */
  readonly activeQueues: readonly (string | null)[] | null;
};

type Slot = {
  /** The hash as it was read, to tell whether it has changed. */
  readonly signature: string;
  readonly process: Process | null;
  /** Nothing changes between two heartbeats, so it is not read before this. */
  readonly dueAt: number;
  readonly problem?: string;
};

/** The processes that are registered, and which of them are really there. */
export class Roster {
  /** Those that still beat. Null when they cannot be read. The very same array while nothing changes. */
  live: readonly Process[] | null = null;
  workers: readonly WorkerObservation[] = [];
  notices: string[] = [];
  readonly #slots = new Map<string, Slot>();
  readonly #members: WatchedSet;
  #listing: Listing<ReadonlySet<string>> | null = null;

  constructor(private readonly space: Keyspace) {
    this.#members = new WatchedSet(space.client, space.key('processes'), maxProcesses);
  }

  get problem(): string | undefined {
    return this.space.problem(subject) ?? [...this.#slots.values()].find((slot) => slot.problem)?.problem;
  }

  /** Every heartbeat that is still stored, however old. */
  get beats(): Heartbeat[] {
    return [...this.#slots.values()].map(({ process }) => process?.beat).filter((beat) => beat !== undefined);
  }

  /** How far the workers' clocks are ahead of the server's: the middle one's. */
  get skewMs(): number {
    const skews = (this.live ?? []).map(({ beat }) => beat.skewMs).sort((a, b) => a - b);
    // Whole seconds, so that a time corrected by it is the same after each heartbeat.
    return Math.round((skews[skews.length >> 1] ?? 0) / 1000) * 1000;
  }

  find(identity: string): Heartbeat | undefined {
    return this.#slots.get(identity)?.process?.beat;
  }

  async refresh(): Promise<void> {
    const { space } = this;
    const listing = await space.read(subject, this.#members.read());
    const askedAt = space.link.now();
    let hasChanged = listing !== this.#listing;
    if (hasChanged)
      for (const identity of this.#slots.keys()) if (!listing?.items.has(identity)) this.#slots.delete(identity);
    const reads: Promise<void>[] = [];
    const update = async (identity: string, last: Slot | undefined): Promise<void> => {
      const slot = await this.#read(identity, last);
      this.#slots.set(identity, slot);
      hasChanged ||= slot !== last || (slot.process !== null && pulseOf(slot.process.beat, askedAt) !== 'alive');
    };
    for (const identity of listing?.items ?? []) {
      const slot = this.#slots.get(identity);
      if (!slot || askedAt >= slot.dueAt || askedAt < slot.dueAt - longestRestMs) reads.push(update(identity, slot));
    }
    // What a failed refresh has stored is taken in by the next.
    this.#listing = null;
    await Promise.all(reads);
    this.#listing = listing;
    if (hasChanged) this.#takeStock(listing, askedAt);
  }

  #takeStock(listing: Listing<ReadonlySet<string>> | null, now: number): void {
    const live: Process[] = [];
    const silent: Process[] = [];
    const unreadable: Slot[] = [];
    for (const identity of listing?.items ?? []) {
      const slot = this.#slots.get(identity);
      if (slot?.process) (pulseOf(slot.process.beat, now) === 'silent' ? silent : live).push(slot.process);
      else if (slot?.problem) unreadable.push(slot);
    }
    this.live = listing && (live.length > 0 || unreadable.length === 0) ? live : null;
    this.workers = live.map(({ beat, report }) =>
      pulseOf(beat, now) === 'late'
        ? { ...report, state: 'stuck', reason: `no heartbeat for ${formatDuration(now - beat.beatAt)}` }
        : report,
    );
    const count = (some: readonly unknown[]): string => plural(some.length, 'process', 'processes');
    const names = formatList(
      silent.map(({ report }) => `${report.host}:${report.pid}`),
      3,
    );
    this.notices = [
      ...(listing?.cut ? [`only the first ${formatCount(maxProcesses)} processes are shown`] : []),
      ...(unreadable.length > 0 ? [`cannot read ${count(unreadable)}: ${unreadable[0]?.problem}`] : []),
      ...(silent.length > 0 ? [`left out ${count(silent)} whose heartbeat has stopped (${names})`] : []),
    ];
  }

  /** The jobs that a process was running at its last heartbeat. Null when it keeps no list, or it cannot be read whole. */
  async readWork(beat: Heartbeat): Promise<Work[] | null> {
    if (beat.busy === 0) return [];
    const { space } = this;
    const hashes = await Promise.all(
      beat.dialect.workKeys.map((suffix) =>
        space.read('running jobs', readHash(space.client, space.key(`${beat.identity}:${suffix}`), maxThreads)),
      ),
    );
    if (hashes.some((hash) => hash?.cut)) return null;
    const work = hashes.flatMap((hash) => [...(hash?.items.values() ?? [])]).map((text) => parseWork(text, beat));
    return work.length > 0 ? work : null;
  }

  async #read(identity: string, last: Slot | undefined): Promise<Slot> {
    const { space } = this;
    const key = space.key(identity);
    const [values, ttlMs] = await Promise.all([
      tryReply(space.client.hmget(key, ...hashFields)),
      tryReply(space.client.pttl(key)),
    ]);
    const now = space.link.now();
    const absent = { signature: '', process: null, dueAt: now + absentRestMs };
    if (values instanceof Unreadable) return { ...absent, problem: values.reason };
    const signature = values.join('\n');
    if (last?.process && last.signature === signature) return last;
    const hash: Record<string, string | null> = {};
    for (const [at, field] of hashFields.entries()) hash[field] = values[at] ?? null;
    let beat = parseHeartbeat(identity, hash, known(ttlMs), now);
    if (!beat) return hash.info === null ? absent : { ...absent, problem: 'its heartbeat is malformed' };
    // A start time corrected for the worker's clock would wander a little with each heartbeat.
    const earlier = last?.process?.beat;
    if (earlier && earlier.info.started_at === beat.info.started_at) beat = { ...beat, startedAt: earlier.startedAt };
    const work = await this.readWork(beat);
    const process = {
      beat,
      report: workerReport(beat, work, space),
      activeQueues: work?.map(({ queue }) => queue) ?? null,
    };
    return { signature, process, dueAt: beat.beatAt + beat.dialect.beatMs - 500 };
  }
}
