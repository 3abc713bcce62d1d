import { createContext, Script } from 'node:vm';
import { describeError, UsageError } from '../../errors.ts';
import type { OutputPatterns } from '../../sources/source.ts';

/** What a line can mark, as bits. */
export const marks = { ok: 1, fail: 2, start: 4, idle: 8, ready: 16 } as const;

export type PatternName = keyof typeof marks;
export type Patterns = OutputPatterns & { readonly ready?: string };

/** Patterns see this much of a line. */
const matchedLength = 4096;
const budgetMs = 250;
const pauseMs = 30_000;

// Only a script's timeout can interrupt a regex that backtracks without end.
const sandbox = createContext({ work: null });
const runWork = new Script('work()');

/** The user's patterns, case-sensitive as in grep. One matcher serves all workers of a service. */
export class OutputMatcher {
  readonly #patterns: { readonly name: PatternName; readonly mark: number; readonly regex: RegExp }[] = [];
  #runaway: { readonly name: string; readonly until: number } | null = null;

  /** Throws a UsageError for a pattern that is no regex. */
  constructor(patterns: Patterns) {
    for (const name of Object.keys(marks) as PatternName[]) {
      const source = patterns[name];
      if (source === undefined) continue;
      try {
        this.#patterns.push({ name, mark: marks[name], regex: new RegExp(source) });
      } catch (error) {
        throw new UsageError(`the ${name} pattern: ${describeError(error)}`);
      }
    }
  }

  has(name: PatternName): boolean {
    return this.#patterns.some((pattern) => pattern.name === name);
  }

  /** Why nothing is matched at the moment. */
  get problem(): string | null {
    if (!this.#runaway || performance.now() > this.#runaway.until) return null;
    return `the ${this.#runaway.name} pattern took over ${budgetMs} ms on one line, so matching is paused; simplify it`;
  }

  /** Gives the marks of each line, or null while a runaway pattern has matching paused. */
  match(lines: readonly string[]): Uint8Array | null {
    if (this.problem) return null;
    const found = new Uint8Array(lines.length);
    let index = 0;
    let current = '';
    sandbox.work = (): void => {
      for (; index < lines.length; index++) {
        const line = (lines[index] ?? '').slice(0, matchedLength);
        let bits = 0;
        for (const { name, mark, regex } of this.#patterns) {
          current = name;
          if (regex.test(line)) bits |= mark;
        }
        found[index] = bits;
      }
    };
    // A timeout may only mean a busy machine. A pattern has run away when one line takes a whole turn.
    while (index < lines.length && this.#patterns.length > 0) {
      const first = index;
      const cpuBefore = process.cpuUsage();
      try {
        runWork.runInContext(sandbox, { timeout: budgetMs });
      } catch (error) {
        const starved = process.cpuUsage(cpuBefore).user / 1000 < budgetMs / 10;
        if (index > first + 10 || (starved && !(error instanceof RangeError))) continue;
        this.#runaway = { name: current, until: performance.now() + pauseMs };
        return null;
      }
    }
    return found;
  }
}
