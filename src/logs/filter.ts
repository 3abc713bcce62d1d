import { groupBy } from '../collections.ts';
import { type LogEntry, levels } from '../model/log-entry.ts';
import { logNamesOf } from '../systems/registry.ts';
import { guarded, Pattern, type Range } from '../text/pattern.ts';
import { type Chunk, chunkCharacters, chunkEntries, type Writer } from './chunk.ts';
import { prefilterOf } from './prefilter.ts';
import { FieldTest, type LogField, type Term, writerParts } from './terms.ts';

/** Exact names. An entry is selected when any of them is its own. */
export type Selection = {
  readonly services?: readonly string[];
  readonly hosts?: readonly string[];
  readonly pools?: readonly string[];
  readonly workers?: readonly Pick<Writer, 'host' | 'pid'>[];
};

export type LogQuery = {
  readonly terms: readonly Term[];
  /** The least severe level that is shown. */
  readonly level?: number;
  readonly since?: number;
  readonly only?: Selection;
  readonly except?: Selection;
  /** A last test, such as whether an entry is of a pattern. A search starts over when it is another function. */
  readonly keeps?: (entry: Pick<LogEntry, 'level' | 'message'>) => boolean;
};

export function selector({ services, hosts, pools, workers }: Selection): (writer: Writer) => boolean {
  const names = [services?.flatMap(logNamesOf), hosts, pools].map((list) => new Set<string | null>(list));
  const processes = new Set(workers?.map(({ host, pid }) => `${pid} ${host}`));
  return (writer) =>
    writerParts.some((field, index) => names[index]?.has(writer[field])) ||
    (writer.pid !== null && processes.has(`${writer.pid} ${writer.host}`));
}

function anyMatch(patterns: readonly Pattern[], text: string | null): boolean {
  if (text === null) return false;
  for (const pattern of patterns) if (pattern.test(text)) return true;
  return false;
}

type Patterns = Readonly<Record<Term['field'], Pattern[]>>;

function compile(terms: readonly Term[]): Patterns {
  const patterns: Patterns = { any: [], message: [], service: [], host: [], pool: [] };
  for (const { field, key, regex } of terms) {
    if (key !== undefined) continue;
    for (const source of field === 'service' ? logNamesOf(regex) : [regex]) patterns[field].push(new Pattern(source));
  }
  return patterns;
}

function compileFields(terms: readonly Term[]): FieldTest[] {
  return [...groupBy(terms, ({ key }) => key)].flatMap(([key, own]) =>
    key === undefined
      ? []
      : new FieldTest(
          key,
          own.map(({ regex }) => regex),
        ),
  );
}

/** What an entry's writer settles: it is out, its message must match an `any` term, or it need not. */
type Verdict = 'out' | 'open' | 'in';

/** A compiled query. The constructor and every method throw a PatternError for a bad or runaway regex. */
export class LogFilter {
  readonly #include: Patterns;
  readonly #exclude: Patterns;
  readonly #wantedFields: readonly FieldTest[];
  readonly #unwantedFields: readonly FieldTest[];
  readonly #keeps: LogQuery['keeps'];
  readonly #level: number;
  readonly #since: number;
  readonly #selects: ((writer: Writer) => boolean) | undefined;
  readonly #hasPatterns: boolean;
  readonly #verdicts = new WeakMap<Writer, Verdict>();

  constructor({ terms, level = levels.trace, since = -Infinity, only, except, keeps }: LogQuery) {
    const [includes, excludes] = [terms.filter((term) => !term.exclude), terms.filter((term) => term.exclude)];
    this.#include = compile(includes);
    this.#exclude = compile(excludes);
    this.#wantedFields = compileFields(includes);
    this.#unwantedFields = compileFields(excludes);
    this.#keeps = keeps;
    this.#level = level;
    this.#since = since;
    const [isIn, isOut] = [only && selector(only), except && selector(except)];
    this.#selects = isOut ? (writer) => (isIn?.(writer) ?? true) && !isOut(writer) : isIn;
    this.#hasPatterns = terms.length > 0 || keeps !== undefined;
  }

  /** Cheap regexes that the raw text of every entry which passes must match. */
  get required(): RegExp[] {
    const inMessage = prefilterOf(this.#include.message.map(({ source }) => source).join('|'));
    return this.#wantedFields.flatMap((test) => test.required).concat(inMessage ?? []);
  }

  /** The sequence numbers that match, of those in `chunk` from `from` up to but not including `to`. Call it in `guard`. */
  scan(chunk: Chunk, from: number, to: number): number[] {
    const found: number[] = [];
    const { start, times, levels, writers } = chunk;
    let writer: Writer | undefined;
    let verdict: Verdict = 'in';
    for (let index = from - start; index < to - start; index++) {
      if ((levels[index] as number) > this.#level || (times[index] as number) < this.#since) continue;
      if (writers[index] !== writer && (this.#hasPatterns || this.#selects)) {
        writer = writers[index] as Writer;
        verdict = this.#verdicts.get(writer) ?? this.#remember(writer);
      }
      if (verdict === 'out') continue;
      if (!this.#hasPatterns || this.#passes(levels[index] as number, chunk.message(index), verdict))
        found.push(start + index);
    }
    return found;
  }

  /** The entries that match. */
  select(entries: readonly LogEntry[]): LogEntry[] {
    const matches = (entry: LogEntry): boolean => {
      if (entry.level > this.#level || entry.time < this.#since) return false;
      const verdict = this.#judge(entry);
      return verdict !== 'out' && this.#passes(entry.level, entry.message, verdict);
    };
    const found: LogEntry[] = [];
    for (let from = 0, to = 0; from < entries.length; from = to) {
      const limit = Math.min(entries.length, from + chunkEntries);
      for (let size = 0; to < limit && size < chunkCharacters; to++) size += (entries[to] as LogEntry).message.length;
      found.push(...this.guard(() => entries.slice(from, to).filter(matches)));
    }
    return found;
  }

  /** For each of `texts`, the parts to highlight: in order, and never overlapping. */
  ranges(texts: readonly string[], field: LogField = 'message'): Range[][] {
    const patterns = [...this.#include.any, ...this.#include[field]];
    if (patterns.length === 0) return texts.map(() => []);
    return guarded(() => texts.map((text) => mergeRanges(patterns.flatMap((pattern) => pattern.ranges(text)))));
  }

  /** Stops `work` if a regex runs away in it. It must have no side effects. */
  guard<T>(work: () => T): T {
    return this.#hasPatterns ? guarded(work) : work();
  }

  #remember(writer: Writer): Verdict {
    const verdict = this.#judge(writer);
    this.#verdicts.set(writer, verdict);
    return verdict;
  }

  #judge(writer: Writer): Verdict {
    if (this.#selects?.(writer) === false) return 'out';
    let named = this.#include.any.length === 0;
    for (const field of writerParts) {
      const [name, wanted] = [writer[field], this.#include[field]];
      if (wanted.length > 0 && !anyMatch(wanted, name)) return 'out';
      if (anyMatch(this.#exclude[field], name) || anyMatch(this.#exclude.any, name)) return 'out';
      named ||= anyMatch(this.#include.any, name);
    }
    return named ? 'in' : 'open';
  }

  #passes(level: number, message: string, verdict: Verdict): boolean {
    return (
      (verdict === 'in' || anyMatch(this.#include.any, message)) &&
      (this.#include.message.length === 0 || anyMatch(this.#include.message, message)) &&
      !anyMatch(this.#exclude.message, message) &&
      !anyMatch(this.#exclude.any, message) &&
      this.#wantedFields.every((test) => test.passes(message)) &&
      !this.#unwantedFields.some((test) => test.passes(message)) &&
      (this.#keeps?.({ level, message }) ?? true)
    );
  }
}

function mergeRanges(ranges: Range[]): Range[] {
  const merged: [number, number][] = [];
  for (const [start, end] of ranges.sort((a, b) => a[0] - b[0])) {
    const last = merged.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else merged.push([start, end]);
  }
  return merged;
}
