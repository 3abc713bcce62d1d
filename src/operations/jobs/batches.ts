import { getOrAdd } from '../../collections.ts';
import { HivetopError } from '../../errors.ts';
import type { JobWriter } from '../../model/job-controls.ts';
import type { Session } from '../../session.ts';
import { formatCount, formatList, plural } from '../../text/format.ts';
import { sleep } from '../../time.ts';
import { describeRedisError } from '../../transports/redis/replies.ts';

const silenceMs = 20_000;
const largestBatch = 2500;
/** A batch is sized to take about this long beyond its round trips, so that a stop is prompt and polls get their turn. */
const batchMs = 400;
const growth = 40;
const progressMs = 1000;

export type BatchOptions = {
  /** "retried" */
  readonly done: string;
  /** Ends "3 …", for the jobs that were no longer as previewed. */
  readonly changed: string;
  readonly total: number;
  /** Jobs a second. */
  readonly rate?: number;
  readonly signal: AbortSignal;
  readonly progress: (note: string) => void;
};

export type Journal<Item> = {
  /** Called before a batch is sent. */
  begin(batch: readonly Item[]): Promise<unknown>;
  /** Items whose write failed are in no list: they may or may not have been changed. */
  end(outcomes: Readonly<Record<'done' | 'changed' | 'left', readonly Item[]>>): Promise<unknown>;
};

/** Makes the writes of one action in batches, at its rate and with progress, and stops between two of them. */
export class BatchedWrites {
  #reportAt = performance.now() + progressMs;
  #turnAt = Number.NEGATIVE_INFINITY;
  readonly #counts = { done: 0, changed: 0 };
  /** The ids of the jobs that could not be changed, by reason. */
  readonly #left = new Map<string, string[]>();
  /** The first batch is one job, which loads the script and shows a refusal early. */
  #size = 1;
  #quickestMs = Number.POSITIVE_INFINITY;

  constructor(
    private readonly session: Session,
    private readonly options: BatchOptions,
  ) {}

  get #soFar(): string {
    return `${this.options.done} ${formatCount(this.#counts.done)} of ${plural(this.options.total, 'job')}`;
  }

  /** Throws a HivetopError that says how far it got. */
  async run<Item>(
    source: string,
    writer: JobWriter<Item>,
    items: readonly Item[],
    idOf: (item: Item) => string,
    journal?: Journal<Item>,
  ): Promise<void> {
    const { rate, signal } = this.options;
    const ordered = writer.backwards ? items.toReversed() : items;
    const most = Math.min(writer.largestBatch ?? largestBatch, rate ? Math.ceil(rate / 5) : largestBatch);
    try {
      for (let at = 0; at < ordered.length; ) {
        const batch = ordered.slice(at, at + Math.min(this.#size, most));
        if (rate) await this.#waitForTurn((batch.length * 1000) / rate);
        if (signal.aborted) throw new HivetopError('stopped');
        await this.#write(source, writer, batch, idOf, journal);
        at += batch.length;
        if (performance.now() < this.#reportAt) continue;
        this.#reportAt = performance.now() + progressMs;
        this.options.progress(this.#soFar);
      }
    } catch (error) {
      throw new HivetopError(`${describeRedisError(error)} (${this.#soFar}; running it again is safe)`);
    }
  }

  /** Counts jobs that had gone before their write was due. */
  skip(count: number): void {
    this.#counts.changed += count;
  }

  /** A sentence on the whole action. It is thrown if some jobs could not be changed. */
  summary(): string {
    const { changed } = this.#counts;
    const text = this.#soFar + (changed > 0 ? `; ${formatCount(changed)} ${this.options.changed}` : '');
    const left = [...this.#left].map(([reason, ids]) => `left alone (${reason}): ${formatList(ids)}`);
    if (left.length > 0) throw new HivetopError([text, ...left].join('; '));
    return text;
  }

  async #write<Item>(
    source: string,
    writer: JobWriter<Item>,
    batch: readonly Item[],
    idOf: (item: Item) => string,
    journal?: Journal<Item>,
  ): Promise<void> {
    await journal?.begin(batch);
    const began = performance.now();
    const results = await this.session.withDeadline({ source }, silenceMs, () => writer.write(batch));
    const tookMs = performance.now() - began;
    // The quickest batch stands for the round trip, which a larger batch does not pay again.
    this.#quickestMs = Math.min(this.#quickestMs, tookMs);
    this.#size = Math.ceil(batch.length * Math.min(growth, batchMs / Math.max(1, tookMs - this.#quickestMs)));
    const outcomes = { done: [] as Item[], changed: [] as Item[], left: [] as Item[] };
    for (const [at, item] of batch.entries()) {
      const result = results[at];
      if (result?.status !== 'fulfilled') continue;
      const { value } = result;
      outcomes[typeof value === 'string' ? value : 'left'].push(item);
      if (typeof value === 'string') this.#counts[value]++;
      else getOrAdd(this.#left, value.left, () => []).push(idOf(item));
    }
    await journal?.end(outcomes);
    for (const result of results) if (result.status === 'rejected') throw result.reason;
  }

  /** Time that was lost to a slow server is not made up in a burst. */
  async #waitForTurn(shareMs: number): Promise<void> {
    this.#turnAt = Math.max(this.#turnAt + shareMs, performance.now());
    await sleep(this.#turnAt - performance.now(), this.options.signal);
  }
}
