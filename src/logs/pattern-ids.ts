import { createHash } from 'node:crypto';
import type { LogEntry } from '../model/log-entry.ts';
import { type Template, Templates } from '../text/templates/templates.ts';
import { headlineOf } from './headline.ts';

const mergeEveryMs = 1000;

/** The same template has the same id in every output. */
export function patternIdOf(template: string): string {
  return createHash('sha256').update(template).digest('hex').slice(0, 12);
}

/** Gives entries the ids of their patterns. An id that has been given stays, whatever is learnt later. */
export class PatternIds {
  readonly #templates = new Templates(undefined, headlineOf);
  readonly #given = new WeakMap<Template, string>();
  #mergedAt = Number.NEGATIVE_INFINITY;

  /** It learns from all of them first. */
  of(entries: readonly LogEntry[]): string[] {
    const found = entries.map(({ message }) => this.#templates.add(message));
    if (found.length > 0 && performance.now() - this.#mergedAt > mergeEveryMs) {
      this.#templates.merge();
      this.#mergedAt = performance.now();
    }
    return found.map((template) => {
      const { current } = template;
      const id = this.#given.get(template) ?? this.#given.get(current) ?? patternIdOf(current.text);
      this.#given.set(template, id);
      if (!this.#given.has(current)) this.#given.set(current, id);
      return id;
    });
  }
}
