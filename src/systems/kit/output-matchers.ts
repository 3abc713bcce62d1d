import { getOrAdd } from '../../collections.ts';
import type { OutputPatterns } from '../../model/source.ts';
import { JobCounter } from '../../process/output/counter.ts';
import { OutputMatcher } from '../../process/output/patterns.ts';
import type { Command } from '../profiles/command.ts';

/** Picks the patterns for a program's output: the user's, over those of its framework. */
export class Matchers {
  /** Null where the user gave no pattern. */
  readonly given: OutputMatcher | null;
  readonly #patterns: OutputPatterns;
  readonly #byFramework = new Map<OutputPatterns, OutputMatcher>();

  /** Throws a UsageError for a pattern that is no regex. */
  constructor(patterns: OutputPatterns) {
    const given = Object.entries(patterns).filter(([, source]) => source !== undefined);
    this.#patterns = Object.fromEntries(given);
    this.given = given.length > 0 ? new OutputMatcher(patterns) : null;
  }

  for(command: Command | undefined): OutputMatcher | null {
    const own = command?.profile?.patterns;
    return own ? getOrAdd(this.#byFramework, own, () => new OutputMatcher({ ...own, ...this.#patterns })) : this.given;
  }

  /** A new counter for its output. Null where no pattern applies. */
  counterFor(command: Command | undefined, mayBeWrapped = false): JobCounter | null {
    const matcher = this.for(command);
    if (!matcher) return null;
    const isOwn = this.given === null;
    const counter = new JobCounter(matcher, isOwn && command?.profile?.retriesSilently);
    // A framework's own patterns need no proof, unless a wrapper may send its output elsewhere.
    counter.hasMatched = isOwn && !mayBeWrapped;
    return counter;
  }
}
