import { createHash } from 'node:crypto';
import type { LogEntry } from '../model/log-entry.ts';
import { logsNewestFirst } from '../protocols/recording-format/logs.ts';
import type { Part } from '../protocols/recording-format/parts.ts';
import type { TimeRange } from '../protocols/recording-format/records.ts';
import { maskSecrets } from '../text/mask-values.ts';

/** How far back a source's own logs are read, for what was logged while no recorder ran. */
export const historyEntries = 10_000;

/** An entry may get a slightly different time when it is read again, as its server's clock is measured anew. */
const driftMs = 2000;

function digest(service: string, message: string): string {
  return createHash('sha256').update(`${service}\n${message}`).digest('base64');
}

/** Tells which entries of a source's history no earlier recorder has stored. */
export class UnstoredLogs {
  /** By service, as one source may have been read further than another. */
  readonly #latest = new Map<string, number>();
  readonly #counts = new Map<string, number>();
  /** Nothing is known of what was stored before this time. */
  #knownFrom: number;

  /** `range` goes from the age limit to now. */
  constructor(parts: readonly Part[], range: TimeRange) {
    this.#knownFrom = range.from;
    let count = 0;
    for (const { entries } of logsNewestFirst(parts, range)) {
      for (const { time, service, message } of entries) {
        const key = digest(service, message);
        this.#counts.set(key, (this.#counts.get(key) ?? 0) + 1);
        this.#latest.set(service, Math.max(this.#latest.get(service) ?? time, time));
      }
      count += entries.length;
      if (count < 3 * historyEntries) continue;
      this.#knownFrom = entries.reduce((last, { time }) => Math.max(last, time), range.from);
      break;
    }
  }

  /** Lines that print no time all get that of their file's last write, so those are known by their text. */
  select(history: readonly LogEntry[]): LogEntry[] {
    const lastAt = new Map(history.map(({ service, time }, at) => [`${time} ${service}`, at]));
    return history.filter(({ time, service, message }, at) => {
      const key = digest(service, maskSecrets(message, 'prose'));
      const stored = this.#counts.get(key) ?? 0;
      if (stored > 0) this.#counts.set(key, stored - 1);
      const latest = this.#latest.get(service) ?? this.#knownFrom;
      if (stored === 0) return time >= Math.max(this.#knownFrom, latest - driftMs);
      return time > latest + driftMs && lastAt.get(`${time} ${service}`) === at;
    });
  }
}
