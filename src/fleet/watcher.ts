import { isSameList } from '../collections.ts';
import { describeError, RefusedError } from '../errors.ts';
import type { Controls } from '../model/controls.ts';
import type { Observation } from '../model/observation.ts';
import { isPending, type Pending } from '../model/pending.ts';
import type { Connection, Source } from '../model/source.ts';
import { cleanName } from '../text/clean.ts';
import { formatBytes } from '../text/format.ts';
import { withDeadline } from '../time.ts';
import { CounterRates } from './counter-rates.ts';
import type { SourceStatus } from './snapshot.ts';

const firstAnswerMs = 4000;
const longestAnswerMs = 16_000;
const pollDeadlineMs = 10_000;
/** A source is stale once a poll has met silence for this long, or has taken `slowestPollMs` in all. */
const silenceMs = 3000;
const slowestPollMs = 10_000;
const progressAfterMs = 1000;
/** Below this, a first answer is slow for some other reason than its size. */
const largeReadBytes = 32_768;
const retryDelaysMs = [500, 1000, 2000, 4000] as const;

export type WatcherOptions = {
  /** False when only logs are wanted. */
  readonly polls: boolean;
  /** The shortest pause between two polls, unless they are hurried or a search is under way. */
  readonly intervalMs: number;
  /** Adds what the workers' machines know, which changes also while the observations do not. */
  readonly enrich: (observations: readonly Observation[]) => Promise<readonly Observation[]>;
  /** After every answer and every failure. `linkChanged` says that `connection` came or went. */
  readonly onUpdate: (watcher: SourceWatcher, linkChanged: boolean) => void;
};

/** Keeps one source connected and polled, and keeps its last observations when it is not. */
export class SourceWatcher {
  observations: readonly Observation[] = [];
  /** When the present connection first answered. */
  connectedAt = 0;
  /** Set from its first answer until it fails. */
  connection: Connection | null = null;
  error: string | null = null;
  /** Its last failure was a refusal. */
  refused = false;

  /** The last connection that answered. Its controls say what is offered, also while the source is lost. */
  #answered: Connection | null = null;
  #answeredAt: number | null = null;
  /** The poll under way: when it began, and when its link's count of bytes was last seen to grow. */
  #asking: { readonly at: number; link: Connection | null; bytes?: number; heardAt: number } | null = null;
  #hurried = false;
  readonly #startedAt = performance.now();
  #retryAt: number | null = null;
  #failures = 0;
  #last: { readonly polled: readonly Observation[]; readonly withRates: readonly Observation[] } | undefined;
  #endPause: (() => void) | undefined;
  #waiting: (() => void)[] = [];
  readonly #rates = new CounterRates();
  readonly #closed = new AbortController();

  constructor(
    readonly name: string,
    readonly source: Source,
    private readonly options: WatcherOptions,
  ) {}

  get state(): SourceStatus['state'] {
    if (!this.connection) return this.error === null ? 'connecting' : 'retrying';
    return this.connection.stale || this.#isOverdue() ? 'stale' : 'connected';
  }

  get intervalMs(): number {
    return this.options.intervalMs;
  }

  get pending(): Pending[] {
    return [this.connection, ...this.observations].flatMap((part) => part?.pending ?? []);
  }

  get status(): SourceStatus {
    const { state } = this;
    const stale = this.connection?.stale;
    return {
      name: this.name,
      kind: this.source.kind,
      looksFor: this.source.looksFor,
      state,
      error: state === 'stale' ? (stale?.reason ?? 'it is slow to answer') : this.error,
      seenAt: stale ? stale.since : this.#answeredAt,
      retryAt: this.#retryAt,
      notices: [this.source, this.connection, ...this.observations].flatMap((part) => part?.notices ?? []),
      unreadable: this.connection?.unreadable ?? [],
      searching: isPending(this, 'search'),
      progress: this.#progress(),
    };
  }

  controls(systemId: string): Controls {
    return this.#answered?.controls?.(systemId) ?? {};
  }

  /** Polls a connected source now, or straight after the poll under way. */
  hurry(): void {
    if (!this.connection) return;
    this.#hurried = true;
    this.#endPause?.();
  }

  /** From now on, the rates that come from counters cover at least so long. */
  averageOver(ms: number): void {
    this.#rates.averageOver(ms);
  }

  /** Hurries, and resolves after the next answer or failure. */
  refresh(): Promise<void> {
    if (this.#closed.signal.aborted) return Promise.resolve();
    if (!this.#asking) this.hurry();
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  close(): void {
    this.#closed.abort();
    this.#endPause?.();
    this.connection?.close();
    this.connection = null;
    for (const resolve of this.#waiting.splice(0)) resolve();
  }

  /** Runs until closed. */
  async run(): Promise<void> {
    while (!this.#closed.signal.aborted) {
      const before = this.connection;
      this.#hurried = false;
      const pauseMs = await this.#ask();
      if (this.#closed.signal.aborted) return;
      const paused = this.#pause(this.#hurried && this.connection ? 0 : pauseMs);
      const waiting = this.#waiting.splice(0);
      this.options.onUpdate(this, before !== this.connection || before === null);
      for (const resolve of waiting) resolve();
      await paused;
    }
  }

  #isOverdue(): boolean {
    const asking = this.#asking;
    if (!asking) return false;
    this.#bytesReceived();
    return performance.now() - asking.heardAt > silenceMs || performance.now() - asking.at > slowestPollMs;
  }

  #bytesReceived(): number | undefined {
    const bytes = this.#asking?.link?.bytesReceived;
    if (this.#asking && bytes !== this.#asking.bytes)
      Object.assign(this.#asking, { bytes, heardAt: performance.now() });
    return bytes;
  }

  #progress(): string | null {
    if (performance.now() - this.#startedAt < progressAfterMs) return null;
    const search = this.pending.find((entry) => entry.kind === 'search');
    if (search && this.connection) {
      const done = search.done === undefined ? '' : `, ${Math.floor(search.done * 100)}%`;
      return `${search.activity ?? 'searching'}${done}`;
    }
    const bytes = this.state === 'connecting' ? (this.#bytesReceived() ?? 0) : 0;
    return bytes >= largeReadBytes ? `reading, ${formatBytes(bytes)} so far` : null;
  }

  #pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.#endPause = () => resolve(clearTimeout(timer));
    });
  }

  /** One round with the server. Gives how long to wait before the next. */
  async #ask(): Promise<number> {
    let connection = this.connection;
    // A slow link gets longer with each try, so that it comes up in the end.
    const deadlineMs = connection ? pollDeadlineMs : Math.min(longestAnswerMs, firstAnswerMs * 2 ** this.#failures);
    const at = performance.now();
    const asking = { at, link: connection, bytes: connection?.bytesReceived, heardAt: at };
    this.#asking = asking;
    this.#retryAt = null;
    try {
      const observations = await withDeadline(
        deadlineMs,
        async (signal) => {
          connection ??= await this.source.connect(signal);
          asking.link = connection;
          if (signal.aborted) connection.close();
          else if (!this.options.polls && connection.ping) await connection.ping();
          else return connection.poll();
          return this.observations;
        },
        this.#closed.signal,
        () => this.#bytesReceived(),
      );
      const enriched = this.options.polls ? await this.options.enrich(this.#withRates(observations)) : observations;
      this.#closed.signal.throwIfAborted();
      this.#accept(enriched);
      if (!this.connection) this.connectedAt = Date.now();
      this.connection = connection;
      this.#answered = connection;
      return Math.max(connection?.pollMs ?? 1000, isPending(this, 'search') ? 0 : this.intervalMs);
    } catch (error) {
      connection?.close();
      this.connection = null;
      this.#rates.reset();
      this.error = cleanName(describeError(error), 500);
      this.refused = error instanceof RefusedError;
      const delayMs = retryDelaysMs[this.#failures++] ?? 5000;
      this.#retryAt = Date.now() + delayMs;
      return delayMs;
    } finally {
      this.#asking = null;
    }
  }

  #accept(observations: readonly Observation[]): void {
    this.#answeredAt = Date.now();
    this.error = null;
    this.#failures = 0;
    if (this.options.polls) this.observations = observations;
  }

  #withRates(polled: readonly Observation[]): readonly Observation[] {
    if (!this.#last || !isSameList(polled, this.#last.polled))
      this.#last = { polled, withRates: this.#rates.add(polled) };
    return this.#last.withRates;
  }
}
