import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { describeError } from '../../errors.ts';
import type { Origin } from '../../fleet/snapshot.ts';
import {
  describeProgress,
  type SearchOptions,
  type SearchProgress,
  type SearchResult,
} from '../../operations/jobs/search.ts';
import { formatCount, formatWhen } from '../../text/format.ts';
import { muted, styled } from '../../text/styled.ts';
import type { Handlers } from '../keys.ts';
import type { Table } from '../tables/table.ts';
import { progressBar } from '../text/graph.ts';
import { joinLines, type Line } from '../text/line.ts';
import type { Screen, ViewInput } from '../view.ts';

/** A read that has looked at more jobs than this is repeated only after a change, or when the user asks. */
const mostJobsReread = 5000;
/** The server spends at most this share of its time on repeating a read. */
const busiestShare = 0.1;

export const onlyLive = 'Jobs are read from the server, so only those of the present can be shown.';
const noRows: readonly never[] = [];

/** Starts a read. `rows` gives what has been found so far. */
export type StartRead<Row> = (options: Omit<SearchOptions, 'onJobs'>) => {
  readonly done: Promise<SearchResult>;
  rows(): readonly Row[];
};

/** Reads jobs in the background while their page is open, and keeps them up to date. */
export class JobReader<Row> {
  rows: readonly Row[] = [];
  showSecrets = false;
  #result: SearchResult | null = null;
  #problem: string | null = null;
  #reading: { readonly stop: AbortController; readonly startedAt: number; rows(): readonly Row[] } | null = null;
  #progress: SearchProgress | null = null;
  #shownProgress: SearchProgress | null = null;
  #endedAt = 0;
  #dueAt = 0;
  #changesEnded = 0;

  constructor(
    private readonly screen: Screen,
    private readonly start: StartRead<Row>,
    private readonly everyMs = 5000,
  ) {}

  /** Its rows are the whole answer. */
  get isComplete(): boolean {
    return this.#result?.end === 'complete';
  }

  /** The parts of a table that come from its reader. `nothing` is said once a whole read has found nothing. */
  tableParts(nothing: string): Pick<Table<Row>, 'rows' | 'update' | 'close' | 'empty' | 'note' | 'isOnlyLive'> {
    return {
      isOnlyLive: true,
      rows: ({ isPast }) => (isPast ? noRows : this.rows),
      update: (input) => this.#update(input),
      close: () => this.#reading?.stop.abort(),
      empty: ({ isPast }) => {
        if (isPast) return onlyLive;
        const result = this.#result;
        if (this.#problem || !result) return this.#problem ?? 'Reading the jobs…';
        if (result.end === 'stopped') return 'Nothing was found before the search was stopped.';
        return result.gaps.length > 0 ? ['None in what could be read.', ...result.gaps].join('\n') : nothing;
      },
      note: ({ now, isPast }) => (isPast ? [] : this.#note(now)),
    };
  }

  isStale(fleet: ViewSnapshot, origin: Origin | undefined): boolean {
    return this.#problem !== null || fleet.snapshot.origins.some(({ key, stale }) => stale && key === origin?.key);
  }

  /** Under a search, Esc first stops the read and keeps what it has found. */
  handlers(isSearch = false): Handlers {
    const reading = this.#reading;
    return {
      reload: {
        hint: this.#dueAt === Number.POSITIVE_INFINITY && !reading ? 'read again' : '',
        run: () => this.#restart(),
      },
      secrets: {
        hint: this.showSecrets ? 'mask secrets' : 'show secrets',
        run: () => {
          this.showSecrets = !this.showSecrets;
          this.rows = [];
          this.#restart();
        },
      },
      ...(isSearch && reading && !this.#result && { back: { hint: 'stop', run: () => reading.stop.abort() } }),
    };
  }

  #update({ fleet, changesEnded }: ViewInput): void {
    if (fleet.isPast) return;
    if (changesEnded !== this.#changesEnded) this.#dueAt = 0;
    if (!this.#reading && fleet.now >= this.#dueAt) {
      this.#changesEnded = changesEnded;
      void this.#read();
    }
    // The first read streams in. A later one replaces the rows when it is whole.
    if (this.#reading && !this.#result && this.#progress !== this.#shownProgress) this.rows = this.#reading.rows();
    this.#shownProgress = this.#progress;
  }

  #restart(): void {
    this.#reading?.stop.abort();
    [this.#reading, this.#result, this.#dueAt] = [null, null, 0];
  }

  async #read(): Promise<void> {
    const stop = new AbortController();
    const { done, rows } = this.start({
      signal: stop.signal,
      showSecrets: this.showSecrets,
      onProgress: (progress) => {
        if (!stop.signal.aborted) this.#progress = progress;
        this.screen.refreshSoon();
      },
    });
    const reading = { stop, rows, startedAt: Date.now() };
    [this.#reading, this.#progress] = [reading, null];
    const outcome = await done.catch(describeError);
    if (this.#reading !== reading) return;
    const now = Date.now();
    const pauseMs = Math.max(
      this.everyMs,
      this.screen.session.settings.intervalMs ?? 0,
      (now - reading.startedAt) / busiestShare,
    );
    [this.#reading, this.#dueAt] = [null, now + pauseMs];
    if (typeof outcome === 'string') this.#problem = outcome;
    else {
      if (outcome.end === 'stopped' || outcome.read > mostJobsReread) this.#dueAt = Number.POSITIVE_INFINITY;
      // A lost source gives nothing but a gap, and must not wipe what was last seen.
      const isLost = outcome.read === 0 && outcome.gaps.length > 0 && this.rows.length > 0;
      this.#problem = isLost ? outcome.gaps.join('; ') : null;
      if (!isLost) [this.rows, this.#result, this.#endedAt] = [rows(), outcome, now];
    }
    this.screen.refresh();
  }

  #note(now: number): Line {
    const [result, reading] = [this.#result, this.#reading];
    if (reading && (!result || now - reading.startedAt > 1000)) {
      const { read = 0, total = 0 } = this.#progress ?? {};
      const text = this.#progress ? describeProgress(this.#progress) : 'reading…';
      return [...progressBar(read / Math.max(1, read, total), 10), ' ', styled('warning', text)];
    }
    if (!result) return [];
    if (this.#problem) return [styled('bad', `not up to date: ${this.#problem}`)];
    const shortfalls = [
      ...(result.end === 'stopped' ? [`stopped: ${describeProgress(result)}`] : []),
      ...(result.end === 'limit' ? [`only the first ${formatCount(result.found)} are listed`] : []),
      ...result.gaps,
    ];
    const age = now - this.#endedAt > 2 * this.everyMs ? [muted(`read ${formatWhen(this.#endedAt, now)}`)] : [];
    return joinLines([shortfalls.map((text) => styled('warning', `${text}. `)), age], ' ');
  }
}
