import type { WorkerObservation } from '../../../model/observation.ts';
import { formatCount, formatDuration, formatList, plural } from '../../../text/format.ts';
import { type Listing, readHash, WatchedSet } from '../../../transports/redis/collections.ts';
import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { Keyspace } from './keyspace.ts';
import {
  type Heartbeat,
  hashFields,
  leastSkewMs,
  livenessOf,
  parseHeartbeat,
  parseWork,
  type Timing,
  type Work,
  workerObservation,
} from './process.ts';

const maxProcesses = 20_000;
const maxThreads = 5000;
/** How soon a member that had no hash is looked at again. */
const absentRestMs = 5000;
/** A heartbeat that is due later than this shows that the clock was set back. */
const longestRestMs = 12_000;

const subject = 'the processes';

export type Process = {
  readonly beat: Heartbeat;
  readonly worker: WorkerObservation;
  /** The queue of each running job. Null where the jobs cannot be read. */
  readonly activeQueues: readonly (string | null)[] | null;
};

type Member = {
  /** The hash as it was read, to tell whether it has changed. */
  readonly signature: string;
  readonly process: Process | null;
  readAt: number;
  /** Nothing changes between two heartbeats, so it is not read before this. */
  readonly dueAt: number;
  readonly problem?: string;
};

/** The processes that are registered, and which of them are really there. */
export class Roster {
  /** Those that still beat. Null when they cannot be read. The very same array while nothing changes. */
  live: readonly Process[] | null = null;
  workers: readonly WorkerObservation[] = [];
  /** How far the workers' clocks are ahead of the server's: the middle one's. */
  skewMs = 0;
  notices: string[] = [];
  /** Some processes may be missing. */
  isPartial = false;
  readonly #members = new Map<string, Member>();
  readonly #identities: WatchedSet;
  #listing: Listing<ReadonlySet<string>> | null = null;

  constructor(private readonly space: Keyspace) {
    this.#identities = new WatchedSet(space.client, space.key('processes'), maxProcesses);
  }

  get problem(): string | undefined {
    return this.space.problem(subject) ?? [...this.#members.values()].find((member) => member.problem)?.problem;
  }

  /** Every heartbeat that is still stored, however old. */
  get beats(): Heartbeat[] {
    return [...this.#members.values()].map(({ process }) => process?.beat).filter((beat) => beat !== undefined);
  }

  /** The time on the workers' clocks. */
  readonly workerNow = (): number => this.space.link.now() + this.skewMs;

  /** Its heartbeat as it is now, whenever the next poll is due. */
  async reread(identity: string): Promise<Heartbeat | undefined> {
    return (await this.#read(identity, undefined)).process?.beat;
  }

  find(identity: string): Heartbeat | undefined {
    return this.#members.get(identity)?.process?.beat;
  }

  async refresh(): Promise<void> {
    const { space } = this;
    const listing = await space.read(subject, this.#identities.read());
    const askedAt = space.link.now();
    let hasChanged = listing !== this.#listing;
    if (hasChanged)
      for (const identity of this.#members.keys()) if (!listing?.items.has(identity)) this.#members.delete(identity);
    const reads: Promise<void>[] = [];
    const update = async (identity: string, last: Member | undefined): Promise<void> => {
      const member = await this.#read(identity, last);
      this.#members.set(identity, member);
      hasChanged ||=
        member !== last || (member.process !== null && livenessOf(member.process.beat, askedAt) !== 'alive');
    };
    for (const identity of listing?.items ?? []) {
      const member = this.#members.get(identity);
      if (!member || askedAt >= member.dueAt || askedAt < member.dueAt - longestRestMs)
        reads.push(update(identity, member));
    }
    // What a failed refresh has stored is taken in by the next.
    this.#listing = null;
    await Promise.all(reads);
    this.#listing = listing;
    if (hasChanged) this.#sortByLiveness(listing, askedAt);
  }

  #sortByLiveness(listing: Listing<ReadonlySet<string>> | null, now: number): void {
    const live: Process[] = [];
    const silent: Process[] = [];
    const unreadable: Member[] = [];
    for (const identity of listing?.items ?? []) {
      const member = this.#members.get(identity);
      if (member?.process) (livenessOf(member.process.beat, now) === 'silent' ? silent : live).push(member.process);
      else if (member?.problem) unreadable.push(member);
    }
    this.live = listing && (live.length > 0 || unreadable.length === 0) ? live : null;
    this.isPartial = !listing || listing.cut || unreadable.length > 0;
    // Whole seconds, so that a time corrected by it is the same after each heartbeat.
    const skews = live.map(({ beat }) => beat.skewMs).sort((a, b) => a - b);
    this.skewMs = Math.round((skews[skews.length >> 1] ?? 0) / 1000) * 1000;
    this.workers = live.map(({ beat, worker }) =>
      livenessOf(beat, now) === 'late'
        ? { ...worker, state: 'stuck', reason: `no heartbeat for ${formatDuration(now - beat.beatAt)}` }
        : worker,
    );
    const count = (some: readonly unknown[]): string => plural(some.length, 'process', 'processes');
    const names = formatList(
      silent.map(({ worker }) => `${worker.host}:${worker.pid}`),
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

  async #read(identity: string, last: Member | undefined): Promise<Member> {
    const { space } = this;
    const key = space.key(identity);
    const earlier = last?.process?.beat;
    const readTtl = async (): Promise<Timing> => ({
      ttlMs: known(await tryReply(space.client.pttl(key))),
      now: space.link.now(),
    });
    const askedAt = space.link.now();
    const [values, timing] = await Promise.all([
      tryReply(space.client.hmget(key, ...hashFields)),
      earlier ?? readTtl(),
    ]);
    const now = space.link.now();
    const absent = { signature: '', process: null, readAt: askedAt, dueAt: now + absentRestMs };
    if (values instanceof Unreadable) return { ...absent, problem: values.reason };
    const signature = values.join('\n');
    if (last?.process && last.signature === signature) return Object.assign(last, { readAt: askedAt });
    const hash: Record<string, string | null> = {};
    for (const [at, field] of hashFields.entries()) hash[field] = values[at] ?? null;
    let beat = parseHeartbeat(identity, hash, timing);
    // A new heartbeat was written since the last read. If its time says otherwise, a clock has moved.
    if (beat && earlier && (beat.beatAt < last.readAt - leastSkewMs || beat.beatAt > now + leastSkewMs))
      beat = parseHeartbeat(identity, hash, await readTtl());
    if (!beat) return hash.info === null ? absent : { ...absent, problem: 'its heartbeat is malformed' };
    // A start time corrected for the worker's clock would wander a little with each heartbeat.
    if (earlier && earlier.info.started_at === beat.info.started_at) beat = { ...beat, startedAt: earlier.startedAt };
    const work = await this.readWork(beat);
    const process = {
      beat,
      worker: workerObservation(beat, work, space),
      activeQueues: work?.map(({ queue }) => queue) ?? null,
    };
    return { signature, process, readAt: askedAt, dueAt: beat.beatAt + beat.dialect.beatMs - 100 };
  }
}
