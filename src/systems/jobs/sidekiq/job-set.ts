import { getOrAdd } from '../../../collections.ts';
import { formatCount } from '../../../text/format.ts';
import { nextPageSize, withScores } from '../../../transports/redis/pages.ts';
import type { Keyspace } from './keyspace.ts';
import { glance } from './payload.ts';
import { type Entry, intoSegments, isLight, type Segment } from './segments.ts';

/** Past this many jobs a set is not split by queue. */
export const maxIndexed = 200_000;
/** A job can replace another without a count changing, so one segment is read afresh this often. */
const auditMs = 10_000;
const sliceMs = 500;
const readThroughMs = 7000;
const largestPage = 1000;
/** The counts by queue may trail a changing set by this share of its jobs. */
const tolerance = 0.02;

/** A score as Redis reads it. */
export const scoreBound = (score: number): string => String(score).replace('Infinity', 'inf');
const fingerprint = ({ score, length, mark }: Entry): string => `${score} ${length} ${mark}`;

/** A small number that stands for a job's id, and takes far less memory. Ids may share one. */
export function markOf(jid: string): number {
  let mark = 0;
  for (let at = 0; at < jid.length; at++) mark = (Math.imul(mark, 31) + jid.charCodeAt(at)) & 0x3fff_ffff;
  return mark;
}

/**
 * One of Sidekiq's sorted sets, which mix the jobs of all queues. Telling them apart means reading every
 * payload, so that is done once, a page at a time. After that ZCOUNT shows which ranges of scores have
 * changed, and only those are read again.
 */
export class JobSet {
  /** Null when it cannot be read. */
  size: number | null = null;
  /** Every part of it has been read, so the counts by queue are known. */
  isIndexed = false;
  /** Hears of each job that was not there before. `isFirstRead` says that it may be an old one. */
  onJob: ((entry: Entry, text: string, isFirstRead: boolean) => void) | null = null;
  /** How many jobs each queue has in it. */
  readonly counts = new Map<string, number>();
  /** Goes up whenever the counts may have changed. */
  revision = 0;
  #segments: Segment[] = [{ min: Number.NEGATIVE_INFINITY, entries: [], stale: true, readAt: null, ties: [] }];
  #byQueue: Map<string, Entry[]> | null = null;
  readonly #queueNames = new Map<string, string>();
  #pageSize = 8;
  #throughUntil = 0;
  #auditAt = performance.now() + auditMs;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly space: Keyspace,
    readonly name: string,
    /** The word for a job in it. */
    readonly state: 'retry' | 'dead' | 'scheduled',
  ) {}

  get key(): string {
    return this.space.key(this.name);
  }

  get subject(): string {
    return `the ${this.name} set`;
  }

  /** In order of score. */
  get byQueue(): ReadonlyMap<string, readonly Entry[]> {
    if (!this.#byQueue) {
      this.#byQueue = new Map();
      for (const { entries } of this.#segments) {
        for (const entry of entries) getOrAdd(this.#byQueue, entry.queue, () => []).push(entry);
      }
    }
    return this.#byQueue;
  }

  /**
   * Catches up for about `budgetMs`. `suspicion` says how hard to look when the size is as before:
   * jobs have `failed` since the last time, or the answer must be `exact`.
   */
  refresh(budgetMs: number, suspicion: 'none' | 'failed' | 'exact'): Promise<void> {
    const deadline = performance.now() + budgetMs;
    const turn = this.#turn.then(async () => {
      this.size = await this.space.read(this.subject, this.#catchUp(deadline, suspicion));
      this.isIndexed = this.size !== null && this.#covers(this.size);
    });
    this.#turn = turn.catch(() => {});
    return turn;
  }

  /** For a list or an action: reads all that has changed, in slices between which polls get their turn. */
  async readThrough(): Promise<void> {
    const began = performance.now();
    if (began < this.#throughUntil) return;
    do await this.refresh(sliceMs, 'exact');
    while (this.size !== null && this.#nextStale() && performance.now() - began < readThroughMs);
    // One who lists a thousand queues in a row need not have the set checked a thousand times.
    this.#throughUntil = performance.now() + Math.min(1000, 10 * (performance.now() - began));
  }

  /** Why its jobs are not all known, if they are not. */
  get gap(): string | undefined {
    if (this.isIndexed) return undefined;
    if (this.size === null) return `cannot read ${this.subject}: ${this.space.problem(this.subject)}`;
    const reason =
      this.size > maxIndexed ? `at most ${formatCount(maxIndexed)} are read` : 'not all have been read yet';
    return `${this.subject} holds ${formatCount(this.size)} jobs, and ${reason}`;
  }

  async #catchUp(deadline: number, suspicion: 'none' | 'failed' | 'exact'): Promise<number> {
    const size = await this.space.client.zcard(this.key);
    if (size > maxIndexed && suspicion !== 'exact') return size;
    const isAuditDue = performance.now() >= this.#auditAt;
    if (size === 0) {
      if (this.size !== 0 || this.counts.size > 0) this.#clear();
    } else if (size !== this.size || suspicion !== 'none' || isAuditDue) {
      await this.#compareCounts();
      // First retries come and go in the first segment, and a full dead set swaps old jobs for new.
      if (suspicion !== 'none') this.#doubt(this.#segments[0]);
      if (isAuditDue) {
        this.#auditAt = performance.now() + auditMs;
        this.#doubt(this.#segments.toSorted((a, b) => (a.readAt ?? 0) - (b.readAt ?? 0)).find(isLight));
      }
    }
    if (size > 2 * largestPage && size <= maxIndexed && this.#segments.length === 1) await this.#halve(size);
    if (!this.#nextStale()) return size;
    const taken = new Set<Segment>();
    const lane = async (): Promise<void> => {
      for (let next = this.#nextStale(taken); next; next = this.#nextStale(taken)) {
        taken.add(next);
        await this.#readPage(next);
        taken.delete(next);
        if (performance.now() >= deadline) return;
      }
    };
    // With two pages under way, the server works on one while the other is taken in.
    await Promise.all([lane(), lane()]);
    return size;
  }

  /** Gives the second lane somewhere to start in a set that is yet to be read. */
  async #halve(size: number): Promise<void> {
    const [whole] = this.#segments;
    if (!whole?.stale || whole.entries.length + whole.ties.length > 0) return;
    const [middle] = withScores(await this.space.client.zrange(this.key, size >> 1, String(size >> 1), 'WITHSCORES'));
    if (middle) this.#segments.push({ ...whole, min: middle.score, entries: [], ties: [] });
  }

  #covers(size: number): boolean {
    if (size > maxIndexed || this.#segments.some(({ readAt }) => readAt === null)) return false;
    const indexed = this.#segments.reduce((sum, { entries }) => sum + entries.length, 0);
    return !this.#nextStale() || Math.abs(indexed - size) <= tolerance * size;
  }

  #clear(): void {
    this.#segments = [
      { min: Number.NEGATIVE_INFINITY, entries: [], stale: false, readAt: performance.now(), ties: [] },
    ];
    this.#byQueue = null;
    this.counts.clear();
    this.revision++;
    this.#queueNames.clear();
  }

  #doubt(segment: Segment | undefined): void {
    if (segment && isLight(segment)) segment.stale = true;
  }

  /** The one read longest ago goes first, so that none starves while a flood changes them all. */
  #nextStale(taken?: ReadonlySet<Segment>): Segment | undefined {
    let next: Segment | undefined;
    let indexed = 0;
    for (const segment of this.#segments) {
      indexed += segment.entries.length + segment.ties.length;
      if (indexed > maxIndexed) break;
      if (segment.stale && !taken?.has(segment) && (!next || (segment.readAt ?? 0) < (next.readAt ?? 0)))
        next = segment;
    }
    return next;
  }

  #range(at: number): [string, string] {
    const [segment, following] = [this.#segments[at], this.#segments[at + 1]];
    return [scoreBound(segment?.min ?? 0), following ? `(${scoreBound(following.min)}` : '+inf'];
  }

  async #compareCounts(): Promise<void> {
    // An emptied segment's range falls to the one before it, unless that is costly to read again.
    this.#segments = this.#segments.filter(({ entries, stale }, at, all) => {
      const previous = all[at - 1];
      return !previous || stale || entries.length > 0 || !isLight(previous);
    });
    await Promise.all(
      this.#segments.map(async (segment, at) => {
        segment.stale ||= (await this.space.client.zcount(this.key, ...this.#range(at))) !== segment.entries.length;
      }),
    );
  }

  async #readPage(segment: Segment): Promise<void> {
    const { ties } = segment;
    const pageSize = this.#pageSize;
    const reply = await this.space.client.zrangebyscore(
      this.key,
      ...this.#range(this.#segments.indexOf(segment)),
      'WITHSCORES',
      'LIMIT',
      ties.length,
      pageSize,
    );
    const texts = new Map<Entry, string>();
    let length = 1;
    for (const { member, score } of withScores(reply)) {
      const before = ties[ties.length - 1];
      const entry = this.#entry(member, score, before?.score === score ? before.place + 1 : 0);
      if (this.onJob) texts.set(entry, member);
      ties.push(entry);
      length += member.length;
    }
    const isFull = reply.length === 2 * pageSize;
    if (isFull) this.#pageSize = Math.max(2, nextPageSize(pageSize, length, largestPage));
    const lastScore = ties.at(-1)?.score ?? 0;
    if (isFull && ties[0]?.score === lastScore) {
      this.#announce(segment, texts);
      return;
    }
    // The last score of a full page may go on in the next, so it is left to a new segment.
    const read = isFull ? ties.filter(({ score }) => score < lastScore) : ties;
    for (const entry of texts.keys()) if (isFull && entry.score === lastScore) texts.delete(entry);
    this.#announce(segment, texts);
    const rest = isFull
      ? [{ ...segment, min: lastScore, entries: segment.entries.filter(({ score }) => score >= lastScore), ties: [] }]
      : [];
    // Another lane may have moved it meanwhile.
    const at = this.#segments.indexOf(segment);
    const nextMin = rest[0]?.min ?? this.#segments[at + 1]?.min;
    this.#segments.splice(at, 1, ...intoSegments(segment.min, nextMin, read), ...rest);
    this.#count(read, 1);
    this.#count(isFull ? segment.entries.filter(({ score }) => score < lastScore) : segment.entries, -1);
    this.#byQueue = null;
    this.revision++;
  }

  #count(entries: readonly Entry[], step: 1 | -1): void {
    for (const { queue } of entries) {
      const count = (this.counts.get(queue) ?? 0) + step;
      if (count > 0) this.counts.set(queue, count);
      else this.counts.delete(queue);
    }
  }

  #announce(segment: Segment, texts: ReadonlyMap<Entry, string>): void {
    if (texts.size === 0) return;
    const before = new Set(segment.entries.map(fingerprint));
    for (const [entry, text] of texts)
      if (!before.has(fingerprint(entry))) this.onJob?.(entry, text, segment.readAt === null);
  }

  #entry(text: string, score: number, place: number): Entry {
    const { jid, queue: name, failedAt } = glance(text);
    let queue = this.#queueNames.get(name);
    if (queue === undefined) {
      // A piece of a string keeps the whole payload alive; the copy lets it go.
      queue = structuredClone(name);
      this.#queueNames.set(queue, queue);
    }
    return {
      set: this,
      score,
      place,
      queue,
      length: text.length,
      mark: markOf(jid ?? ''),
      time: (this.state === 'retry' ? failedAt : null) ?? score * 1000,
    };
  }
}
