import { describeError, UsageError } from '../../errors.ts';
import type { OutputPatterns } from '../../model/source.ts';
import { guarded, Pattern, PatternError } from '../../text/pattern.ts';

/** What a line can mark, as bits. */
export const marks = { ok: 1, fail: 2, start: 4, idle: 8, ready: 16 } as const;

type PatternName = keyof typeof marks;
export type Patterns = OutputPatterns & { readonly ready?: string };

/** Patterns see this much of a line. */
const matchedLength = 4096;
/** Few enough that a sound pattern never meets the guard's limit. */
const batchLines = 2000;
const pauseMs = 30_000;

/** The user's patterns, case-sensitive as in grep. One matcher serves all workers of a service. */
export class OutputMatcher {
  readonly #patterns: { readonly name: PatternName; readonly mark: number; readonly pattern: Pattern }[] = [];
  #runaway: { readonly message: string; readonly until: number } | null = null;

  /** Throws a UsageError for a pattern that is no regex. */
  constructor(patterns: Patterns) {
    for (const name of Object.keys(marks) as PatternName[]) {
      const source = patterns[name];
      if (source === undefined) continue;
      try {
        this.#patterns.push({ name, mark: marks[name], pattern: new Pattern(source, '') });
      } catch (error) {
        throw new UsageError(`the ${name} pattern ${describeError(error)}`);
      }
    }
  }

  has(name: PatternName): boolean {
    return this.#patterns.some((pattern) => pattern.name === name);
  }

  /** Why nothing is matched at the moment. */
  get problem(): string | null {
    return this.#runaway && performance.now() < this.#runaway.until ? this.#runaway.message : null;
  }

  /** Gives the marks of each line, or null while a runaway pattern has matching paused. */
  match(lines: readonly string[]): Uint8Array | null {
    if (this.problem) return null;
    const found = new Uint8Array(lines.length);
    if (this.#patterns.length === 0) return found;
    const needsGuard = this.#patterns.some(({ pattern }) => pattern.mayRunAway);
    try {
      for (let first = 0; first < lines.length; first += batchLines) {
        const batch = lines.slice(first, first + batchLines);
        const mark = (): number[] => batch.map((line) => this.#marksOf(line.slice(0, matchedLength)));
        found.set(needsGuard ? guarded(mark) : mark(), first);
      }
      return found;
    } catch (error) {
      if (!(error instanceof PatternError)) throw error;
      this.#runaway = { message: `the pattern ${error.message}`, until: performance.now() + pauseMs };
      return null;
    }
  }

  #marksOf(line: string): number {
    let bits = 0;
    for (const { mark, pattern } of this.#patterns) if (pattern.test(line)) bits |= mark;
    return bits;
  }
}
