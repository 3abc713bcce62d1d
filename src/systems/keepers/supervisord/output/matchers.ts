import type { OutputPatterns } from '../../../../model/source.ts';
import { OutputMatcher } from '../../../../process/output/patterns.ts';
import type { Command } from '../command.ts';

/** Laravel up to 8, from 9, and with --json. Up to 8, an attempt that will be retried prints only its start. */
const laravelPatterns: OutputPatterns = {
  ok: String.raw`^\[.*?\] Processed: | DONE$|^\{.*"status":"success"`,
  fail: String.raw`^\[.*?\] Failed: | FAIL$|^\{.*"status":"(?:failed|released_after_exception)"`,
  start: String.raw`^\[.*?\] Processing: `,
};

/** Picks the patterns for a program's output. */
export class Matchers {
  /** Laravel's own patterns, with none given by the user. They need no proof that they fit. */
  readonly stock: OutputMatcher | null;
  readonly #given: OutputMatcher | null;
  readonly #laravel: OutputMatcher;

  /** Throws a UsageError for a pattern that is no regex. */
  constructor(patterns: OutputPatterns) {
    const given = Object.entries(patterns).filter(([, source]) => source !== undefined);
    this.#given = given.length > 0 ? new OutputMatcher(patterns) : null;
    this.#laravel = new OutputMatcher({ ...laravelPatterns, ...Object.fromEntries(given) });
    this.stock = this.#given ? null : this.#laravel;
  }

  for(command: Command | undefined): OutputMatcher | null {
    return command?.laravel && !command.laravel.silent ? this.#laravel : this.#given;
  }
}
