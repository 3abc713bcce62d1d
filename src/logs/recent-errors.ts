import { type LogEntry, levels } from '../model/log-entry.ts';
import { cleanName } from '../text/clean.ts';
import { groupByTemplate } from '../text/templates/templates.ts';
import { type Selection, selector } from './filter.ts';
import { headlineOf } from './headline.ts';

const keptErrors = 2000;
const groupedErrors = 200;
const maxLength = 2000;
const recentMs = 300_000;

/** The last errors of all sources, so that a finding can say what they are. */
export class RecentErrors {
  #entries: LogEntry[] = [];

  add(entry: LogEntry): void {
    if (entry.level > levels.error) return;
    const text = entry.message.length > maxLength ? headlineOf(entry.message).slice(0, maxLength) : entry.message;
    // A message may be a slice of all that was read with it. Joining copies it, which lets the rest go.
    const message = [text, ''].join(' ');
    if (this.#entries.push({ ...entry, message }) >= 2 * keptErrors) this.#entries = this.#entries.slice(-keptErrors);
  }

  /** The commonest template among the errors that these services or workers logged in the last five minutes. */
  commonest(of: Selection, now: number): string | null {
    const isSelected = selector(of);
    const recent = this.#entries.filter((entry) => entry.time > now - recentMs && isSelected(entry));
    const [first] = groupByTemplate(recent.slice(-groupedErrors), ({ message }) => headlineOf(message.trimEnd()));
    return first ? cleanName(first.template, 120) : null;
  }
}
