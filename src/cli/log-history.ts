import type { LogFilter, LogQuery } from '../logs/filter.ts';
import { PatternTable } from '../logs/patterns.ts';
import type { LogEntry } from '../model/log-entry.ts';
import type { LogSearchRequest } from '../model/source.ts';

const defaultNumber = 10;
/** How many of each source's stored entries a filter looks through. */
const searchDepth = 100_000;
/** How many matches are printed, at most, from a source that searches all it has. */
export const maxMatches = 1_000_000;

type Wanted = { readonly number?: number; readonly patterns: boolean; readonly isPiped: boolean };

/** What `hivetop logs` asks of the sources' histories. With `--patterns` it folds what they give. */
export class HistoryQuery {
  /** How many matches are wanted. */
  readonly number: number;
  /** How many entries to ask of a source that cannot search. */
  readonly history: number;
  /** Given when that is more than the last few entries. */
  readonly search: LogSearchRequest | undefined;
  readonly patterns = new PatternTable();

  /** `onError` is told of a regex that ran away inside a source. */
  constructor(
    wanted: Wanted,
    private readonly query: LogQuery,
    private readonly filter: LogFilter,
    onError: (error: unknown) => void,
  ) {
    const { terms, level, since } = query;
    this.number =
      wanted.number ?? (since !== undefined || wanted.patterns || wanted.isPiped ? Infinity : defaultNumber);
    const isFiltered = terms.length > 0 || level !== undefined || since !== undefined;
    const searches = this.number === Infinity || (this.number > 0 && isFiltered);
    const select = (entries: readonly LogEntry[]): LogEntry[] => {
      try {
        if (!wanted.patterns || this.number < Infinity) return filter.select(entries);
        // Counted at once and not kept, so that a file of any size can be folded.
        this.fold(entries);
        return [];
      } catch (error) {
        onError(error);
        throw error;
      }
    };
    this.history = searches ? Math.max(wanted.number ?? 0, searchDepth) : this.number;
    this.search = searches
      ? { limit: Math.min(this.number, maxMatches), since, required: filter.required, select }
      : undefined;
  }

  fold(entries: readonly LogEntry[]): void {
    const { terms, since = -Infinity } = this.query;
    const matches = this.filter.select(entries);
    for (const entry of matches.slice(Math.max(0, matches.length - this.number))) this.patterns.add(entry);
    // Other entries show that a pattern was absent only if none of its own can be among them.
    if (this.number < Infinity || terms.some(({ field }) => field !== 'service')) return;
    for (const { service, time } of entries) if (time >= since) this.patterns.noteLogged(service, time);
  }
}
