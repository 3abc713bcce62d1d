import { type Context, createContext, Script } from 'node:vm';
import { inBatches } from '../collections.ts';
import { UsageError } from '../errors.ts';
import { cleanName } from './clean.ts';

/** Start and end of a match, in UTF-16 units. */
export type Range = readonly [start: number, end: number];

/** A regex that does not compile, or that was stopped. The message names it. */
export class PatternError extends UsageError {
  readonly source: string;

  constructor(source: string, problem: string) {
    super(`/${cleanName(source, 80)}/ ${problem}`);
    this.source = source;
  }
}

const runawayCpuMs = 100;
const maxRanges = 200;

let running: Pattern | null = null;

/** A regex that a user wrote. Call its methods inside `guarded`. */
export class Pattern {
  readonly source: string;
  /** With no repeat and no group, its time grows only with the text, and it needs no guard. */
  readonly mayRunAway: boolean;
  readonly #regex: RegExp;

  /** Throws a PatternError. With `wholeWords`, a match may not begin or end inside a word. */
  constructor(source: string, flags: 'i' | '' = 'i', wholeWords = false) {
    this.source = source;
    this.mayRunAway = /[*+?{(]/.test(source);
    try {
      // A leading ".*" changes no verdict, but makes the time grow with the square of a line's length.
      this.#regex = new RegExp(source.replace(/^\.\*\??(?![*+?{])/, ''), flags);
      if (wholeWords) this.#regex = new RegExp(`(?<!\\w(?=\\w))(?:${source})(?!(?<=\\w)\\w)`, flags);
    } catch (error) {
      const reason = (error as Error).message.split(': ').at(-1);
      throw new PatternError(source, `is not a valid regex: ${reason?.toLowerCase()}`);
    }
  }

  test(text: string): boolean {
    running = this;
    return this.#regex.test(text);
  }

  ranges(text: string): Range[] {
    running = this;
    const ranges: Range[] = [];
    for (const { index, 0: match } of text.matchAll(new RegExp(this.#regex, `${this.#regex.flags}g`))) {
      if (match !== '' && ranges.push([index, index + match.length]) === maxRanges) break;
    }
    return ranges;
  }
}

let sandbox: { readonly script: Script; readonly context: Context } | undefined;

/**
 * Runs `work`, and throws a PatternError that names the pattern in hand once it has used 100 ms of CPU.
 * A call costs about 50 µs, so give it a batch. On a starved machine `work` is run again: it must have no side effects.
 */
export function guarded<T>(work: () => T): T {
  sandbox ??= { script: new Script('work()'), context: createContext() };
  for (let timeout = runawayCpuMs * 1.2; ; timeout *= 2) {
    const before = process.cpuUsage();
    sandbox.context.work = work;
    running = null;
    try {
      return sandbox.script.runInContext(sandbox.context, { timeout });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
      const { user } = process.cpuUsage(before);
      const culprit = running as Pattern | null;
      if (culprit && user >= runawayCpuMs * 1000) {
        throw new PatternError(culprit.source, 'was stopped: it takes too long; avoid nested repeats such as (a+)+');
      }
    } finally {
      sandbox.context.work = null;
    }
  }
}

/** The items that pass `test`, which runs patterns. A long list is guarded in batches, so that size is no runaway. */
export function guardedFilter<T>(items: readonly T[], test: (item: T) => boolean): T[] {
  return inBatches(items, 2000).flatMap((batch) => guarded(() => batch.filter(test)));
}
