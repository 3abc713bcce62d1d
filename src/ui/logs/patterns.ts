import { countColumn, textColumn } from '../../columns/column.ts';
import { changesIn } from '../../logs/changes.ts';
import type { LogQuery } from '../../logs/filter.ts';
import { type LogPattern, PatternTable } from '../../logs/patterns.ts';
import { LogSearch } from '../../logs/search.ts';
import type { LogStore } from '../../logs/store.ts';
import { type LogEntry, levelNames, levels } from '../../model/log-entry.ts';
import { formatClock, formatCount, formatList, plural } from '../../text/format.ts';
import { muted, styled } from '../../text/styled.ts';
import type { Table } from '../tables/table.ts';
import { sparkline } from '../text/graph.ts';
import type { Page, Screen, ViewInput } from '../view.ts';
import { levelText } from './entry-lines.ts';
import { MatchReader } from './match-reader.ts';

/** Listing merges similar patterns, which is too slow to do for every frame. */
const listEveryMs = 1000;
const trendCells = 12;
/** So many of the oldest entries are looked at to learn how far back each service's log goes. */
const oldestEntries = 1000;

/** What the patterns page needs from the log that opened it. */
type PatternOwner = {
  readonly hidden: HiddenPatterns;
  entriesOf(pattern: LogPattern): Page;
};

/** The patterns that a log leaves out. They outlive the table that found them, so they go by their text. */
export class HiddenPatterns {
  /** For `LogQuery`, which compares it by identity. */
  keeps: LogQuery['keeps'];
  #patterns: readonly LogPattern[] = [];

  get count(): number {
    return this.#patterns.length;
  }

  has(pattern: LogPattern): boolean {
    return this.#patterns.some((one) => isSame(one, pattern));
  }

  toggle(pattern: LogPattern): void {
    this.set(this.has(pattern) ? this.#patterns.filter((one) => !isSame(one, pattern)) : [...this.#patterns, pattern]);
  }

  set(patterns: readonly LogPattern[]): void {
    this.#patterns = patterns;
    this.keeps = patterns.length > 0 ? (entry) => !patterns.some((pattern) => pattern.has(entry)) : undefined;
  }
}

/** Errors come first, then warnings, then all the rest alike. */
function gravity({ level }: LogPattern): number {
  return Number(level <= levels.error) + Number(level <= levels.warning);
}

function isSame(a: LogPattern, b: LogPattern): boolean {
  return a.level === b.level && a.template === b.template;
}

/** Folds the entries of one store into patterns, in the background. */
class PatternReading {
  readonly store: LogStore;
  readonly search: LogSearch;
  rows: readonly LogPattern[] = [];
  /** How many entries the rows stand for. */
  listed = 0;
  isWhole = false;
  readonly #patterns = new PatternTable();
  readonly #reader: MatchReader;
  #read = 0;
  #listedAt = 0;

  constructor(
    screen: Screen,
    private readonly query: LogQuery,
  ) {
    const { store } = screen.logs;
    [this.store, this.search] = [store, new LogSearch(store, screen.refresh)];
    const take = (sequence: number): void => {
      this.#patterns.add(store.get(sequence) as LogEntry);
      this.#read++;
    };
    this.#reader = new MatchReader(this.search, take, (isDone) =>
      isDone && !this.isWhole ? screen.refresh() : screen.refreshSoon(),
    );
    // A filter on text or workers may hide a pattern's own earlier entries, so what it hides proves nothing.
    const hidesWholePatterns = query.terms.length === 0 && !query.keeps && (!query.only || query.only.services);
    const oldestEnd = hidesWholePatterns ? Math.min(store.end, store.first + oldestEntries) : 0;
    for (let sequence = store.first; sequence < oldestEnd; sequence++) {
      const { service, time } = store.get(sequence) as LogEntry;
      this.#patterns.noteLogged(service, time);
    }
  }

  update({ fleet, logEnd }: ViewInput): void {
    this.search.update(this.query);
    this.#reader.read(logEnd);
    const isCaughtUp = this.search.done && this.#reader.isDone;
    const isUrgent = (this.listed === 0 && this.#read > 0) || (!this.isWhole && isCaughtUp);
    if (!isUrgent && performance.now() - this.#listedAt < listEveryMs) return;
    this.rows = this.#patterns.list(changesIn(fleet.snapshot));
    [this.listed, this.#listedAt] = [this.#read, performance.now()];
    this.isWhole ||= isCaughtUp;
  }

  close(): void {
    this.#reader.close();
    this.search.close();
  }
}

/** The entries that `query` chooses, folded into templates. */
export function patternTable(
  screen: Screen,
  label: string,
  query: LogQuery,
  { hidden, entriesOf }: PatternOwner,
): Table<LogPattern> {
  let reading = new PatternReading(screen, query);
  return {
    title: `Patterns: ${label}`,
    isAlone: true,
    isFeed: true,
    columns: [
      textColumn('Newness', (row) => Number(!row.newSince), {
        title: 'NEW',
        minWidth: undefined,
        cell: (row) => (hidden.has(row) ? 'hidden' : styled('warning', row.newSince ? 'NEW' : '')),
      }),
      countColumn('Count', (row) => row.count),
      textColumn('Level', (row) => row.level, { minWidth: undefined, drop: 1, cell: (row) => levelText(row.level) }),
      textColumn('Trend', (row) => -row.lastAt, {
        minWidth: undefined,
        drop: 2,
        cell: (row) => sparkline(row.trend(trendCells), row.level <= levels.error ? 'errorsPerSec' : undefined),
      }),
      textColumn('Pattern', (row) => row.template, { minWidth: 44 }),
      textColumn(
        'Services',
        (row, fleet) =>
          formatList(
            row.services.map((name) => fleet.serviceLabel(name)),
            2,
          ),
        { minWidth: 10, drop: 3 },
      ),
      countColumn('First', (row) => row.firstAt, { drop: 5, cell: (row) => formatClock(row.firstAt) }),
      countColumn('Last', (row) => row.lastAt, { drop: 4, cell: (row) => formatClock(row.lastAt) }),
    ],
    sortedBy: 'Newness',
    tieBreak: (a, b) => gravity(b) - gravity(a) || b.count - a.count,
    update(input) {
      if (reading.store !== screen.logs.store) {
        reading.close();
        reading = new PatternReading(screen, query);
      }
      reading.update(input);
    },
    close: () => reading.close(),
    rows: () => reading.rows,
    id: (row) => String(row.id),
    texts: (row) => [row.template, levelNames[row.level - 1] ?? '', ...row.services],
    empty: () => reading.search.error ?? (reading.isWhole ? 'No log entry is in view.' : 'Reading the entries…'),
    isStale: (row) => hidden.has(row),
    open: { hint: 'entries', page: entriesOf },
    handlers: (_fleet, row) => ({
      hide: row && { hint: hidden.has(row) ? 'unhide' : 'hide', run: () => hidden.toggle(row) },
    }),
    note(_fleet, row) {
      const { isWhole, listed, search } = reading;
      if (!isWhole)
        return [styled('warning', `read ${formatCount(listed)} of ${plural(search.count, 'entry', 'entries')}`)];
      return [
        muted(plural(listed, 'entry', 'entries')),
        styled('warning', row?.newSince ? `   new since ${row.newSince}` : ''),
      ];
    },
  };
}
