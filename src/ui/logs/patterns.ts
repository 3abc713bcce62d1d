import { countColumn, textColumn } from '../../columns/column.ts';
import { changesIn } from '../../logs/changes.ts';
import type { LogQuery } from '../../logs/filter.ts';
import { type LogPattern, PatternTable } from '../../logs/patterns.ts';
import { LogSearch } from '../../logs/search.ts';
import { type LogEntry, levelNames, levels } from '../../model/log-entry.ts';
import { formatClock, formatCount, formatList, plural } from '../../text/format.ts';
import { muted, styled } from '../../text/styled.ts';
import type { Table } from '../tables/table.ts';
import { sparkline } from '../text/graph.ts';
import type { Page, Screen } from '../view.ts';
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

function isSame(a: LogPattern, b: LogPattern): boolean {
  return a.level === b.level && a.template === b.template;
}

/** The entries that `query` chooses, folded into templates. */
export function patternTable(
  screen: Screen,
  label: string,
  query: LogQuery,
  { hidden, entriesOf }: PatternOwner,
): Table<LogPattern> {
  const { store } = screen.logs;
  const patterns = new PatternTable();
  const search = new LogSearch(store, screen.refresh);
  let [rows, read, listed, listedAt]: [LogPattern[], number, number, number] = [[], 0, 0, 0];
  const take = (sequence: number): void => {
    patterns.add(store.get(sequence) as LogEntry);
    read++;
  };
  const reader = new MatchReader(search, take, screen.refreshSoon);
  // A filter on text or workers may hide a pattern's own earlier entries, so what it hides proves nothing.
  const hidesWholePatterns = query.terms.length === 0 && !query.keeps && (!query.only || query.only.services);
  const oldestEnd = hidesWholePatterns ? Math.min(store.end, store.first + oldestEntries) : 0;
  for (let sequence = store.first; sequence < oldestEnd; sequence++) {
    const { service, time } = store.get(sequence) as LogEntry;
    patterns.noteLogged(service, time);
  }
  let isListWhole = false;
  const isCaughtUp = (): boolean => search.done && reader.isDone;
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
    tieBreak: (a, b) => Number(b.level <= levels.error) - Number(a.level <= levels.error) || b.count - a.count,
    update({ fleet, logEnd }) {
      search.update(query);
      reader.read(logEnd);
      const isUrgent = (listed === 0 && read > 0) || (!isListWhole && isCaughtUp());
      if (!isUrgent && performance.now() - listedAt < listEveryMs) return;
      [rows, listed, listedAt] = [patterns.list(changesIn(fleet.snapshot)), read, performance.now()];
      isListWhole ||= isCaughtUp();
    },
    close() {
      reader.close();
      search.close();
    },
    rows: () => rows,
    id: (row) => String(row.id),
    texts: (row) => [row.template, levelNames[row.level - 1] ?? '', ...row.services],
    empty: () => search.error ?? (isListWhole ? 'No log entry is in view.' : 'Reading the entries…'),
    isStale: (row) => hidden.has(row),
    open: { hint: 'entries', page: entriesOf },
    handlers: (_fleet, row) => ({
      hide: row && { hint: hidden.has(row) ? 'unhide' : 'hide', run: () => hidden.toggle(row) },
    }),
    note(_fleet, row) {
      if (!isListWhole)
        return [styled('warning', `read ${formatCount(listed)} of ${plural(search.count, 'entry', 'entries')}`)];
      return [
        muted(plural(listed, 'entry', 'entries')),
        styled('warning', row?.newSince ? `   new since ${row.newSince}` : ''),
      ];
    },
  };
}
