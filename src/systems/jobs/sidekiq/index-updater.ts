import { withScores } from '../../../transports/redis/scores.ts';
import { Pager } from '../../kit/pager.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { firstFailure, glance } from './payload.ts';
import {
  allScores,
  type Entry,
  fingerprint,
  isWithin,
  justAbove,
  type Range,
  type ScoreIndex,
  scoreArguments,
  splitRange,
} from './score-index.ts';

/** About what one ZCOUNT costs on the wire, and what finding one change by counting costs. */
const countBytes = 100;
const bytesPerChange = 600;
const mostReread = 200;
/** Room in a page for jobs that arrive between the count and the read. */
const spareRoom = 4;

export type Scored = { readonly member: string; readonly score: number };

/** What one update may read, and how it went. */
export type Budget = {
  readonly until: number;
  jobs: number;
  /** It stopped before the end. */
  isSpent?: true;
  /** It read by rank, where jobs that come and go can hide others until the next update. */
  isRough?: true;
};

/**
 * Brings an index up to date with its sorted set. Redis cannot give scores without payloads, so changes are found
 * by counting: a range whose ZCOUNT differs from the index is split, until only the new jobs are left to read.
 */
export class IndexUpdater {
  /** How many jobs it has read that are not in the index yet. */
  underWay = 0;
  readonly #pager: Pager<Scored>;
  readonly #queueNames = new Map<string, string>();

  constructor(
    private readonly link: Pick<RedisLink, 'client' | 'bulk'>,
    private readonly key: string,
    private readonly index: ScoreIndex,
    /** Hears of each job that was not in the index. */
    private readonly onJob: (entry: Entry, text: string) => void,
    /** A job's time is its last failure, not its score. */
    private readonly isTimedByFailure: boolean,
  ) {
    this.#pager = new Pager(link.bulk, ({ member }) => member.length);
  }

  /** With `reread`, equal counts are not trusted: a job can replace another. */
  async update(range: Range, budget: Budget, reread = false): Promise<void> {
    const count = await this.#count(range);
    const [from, to] = this.index.span(range);
    const { entries } = this.index;
    if (count === 0) return this.index.replace(range, []);
    if (count === to - from && !reread) return;
    const bytes =
      to - from > mostReread ? Infinity : entries.slice(from, to).reduce((sum, { length }) => sum + length, 0);
    if (reread || bytes <= Math.abs(count - (to - from)) * bytesPerChange) return this.#read(range, count, budget);
    const quartiles = [1, 2, 3].map((part) => entries[from + Math.floor(((to - from) * part) / 4)]?.score ?? 0);
    const parts = [quartiles, quartiles.map(justAbove)]
      .map((cuts) => splitRange(range, cuts))
      .find(({ length }) => length > 1);
    if (!parts) return this.#read(range, count, budget);
    await Promise.all(parts.map((part) => this.update(part, budget)));
  }

  #count(range: Range): Promise<number> {
    const { bulk, client } = this.link;
    return bulk.run(
      countBytes,
      () => client.zcount(this.key, ...scoreArguments(range)),
      () => countBytes,
    );
  }

  async *#pages(range: Range, count: number, budget: Budget): AsyncGenerator<readonly Scored[]> {
    const { client } = this.link;
    if (count + spareRoom <= this.#pager.size) {
      const byScore = async (limit: number): Promise<Scored[]> =>
        withScores(await client.zrangebyscore(this.key, ...scoreArguments(range), 'WITHSCORES', 'LIMIT', 0, limit));
      yield (await this.#pager.read(byScore, count + spareRoom)).items;
      return;
    }
    // By rank, pages can be asked for ahead, and cost no more among jobs of one score.
    budget.isRough = true;
    const before = range.min === allScores.min ? 0 : await this.#count({ ...allScores, max: range.min });
    yield* this.#pager.range(count, async (first, last) =>
      withScores(await client.zrange(this.key, before + first, String(before + last), 'WITHSCORES')),
    );
  }

  async #read(range: Range, count: number, budget: Budget): Promise<void> {
    const known = new Set(this.index.entries.slice(...this.index.span(range)).map(fingerprint));
    const entries: Entry[] = [];
    let [lastScore, max] = [range.min, range.max];
    /** Those of `lastScore`. */
    let tied: Scored[] = [];
    for await (const page of this.#pages(range, count, budget)) {
      // Pages overlap when jobs are added ahead of them.
      const overlap = new Set(tied.map(({ member }) => member));
      const before = entries.length;
      for (const { member, score } of page) {
        if (score < lastScore || !isWithin(range, score) || (score === lastScore && overlap.has(member))) continue;
        const entry = this.#entry(member, score);
        entries.push(entry);
        lastScore = score;
        if (known.size === 0 || !known.has(fingerprint(entry))) this.onJob(entry, member);
      }
      tied = page.filter(({ score }) => score === lastScore);
      this.underWay += entries.length - before;
      budget.jobs -= page.length;
      const isOver = budget.jobs <= 0 || performance.now() > budget.until;
      if (!isOver || entries.length >= count || !(justAbove(lastScore) < max) || tied.length > 1) continue;
      budget.isSpent = true;
      max = justAbove(lastScore);
      break;
    }
    this.underWay -= entries.length;
    this.index.replace({ min: range.min, max }, entries);
  }

  #entry(text: string, score: number): Entry {
    const { jid, queue: name, failedAt } = glance(text);
    let queue = this.#queueNames.get(name);
    if (queue === undefined) {
      if (this.#queueNames.size > 2 * this.index.counts.size + 50_000) this.#queueNames.clear();
      // A piece of a string keeps the whole payload alive; the copy lets it go.
      queue = structuredClone(name);
      this.#queueNames.set(queue, queue);
    }
    let mark = 0;
    for (let at = 0; jid && at < jid.length; at++) mark = (Math.imul(mark, 31) + jid.charCodeAt(at)) & 0x3fff_ffff;
    const time = (this.isTimedByFailure ? failedAt : null) ?? score * 1000;
    return { score, queue, length: text.length, mark, time, firstTime: (failedAt && firstFailure(text)) ?? time };
  }
}
