import { getOrAdd } from '../collections.ts';
import { headlineOf } from '../logs/headline.ts';
import { type LogEntry, levels } from '../model/log-entry.ts';
import { pastMs } from '../model/past.ts';
import { cleanName } from '../text/clean.ts';
import { type Template, Templates } from '../text/templates/templates.ts';
import type { FleetEvent, ServiceRow } from './snapshot.ts';

/** Lines that differ only in a name become one pattern once there are a few, so a new one is held back this long. */
const settleMs = 2000;
/** What a service's oldest entries hold may have been going on for longer. */
const oldestMs = 30_000;
/** A stored line that prints no time is given that of its reading. */
const storedSlackMs = 3000;
/** For each service, at one time. More would bury the other events. */
const mostAtOnce = 3;
const mostServices = 10_000;

/** When a service first logged each pattern. Null once that has been told. */
type FirstSeen = Map<Template, number | null>;

/** Notices the first time that a service logs each pattern of error, in its stored logs and as it runs. */
export class NewErrors {
  readonly #templates = new Templates(undefined, headlineOf);
  readonly #services = new Map<string, { readonly firstSeen: FirstSeen; oldest: number }>();
  readonly #changed = new Set<string>();
  #dueAt: number | undefined;

  add({ service, time, level, message }: LogEntry): void {
    let known = this.#services.get(service);
    if (!known && this.#services.size >= mostServices) return;
    known ??= getOrAdd(this.#services, service, () => ({ firstSeen: new Map(), oldest: time }));
    if (time < known.oldest) known.oldest = time;
    if (level > levels.error) return;
    const template = this.#templates.add(message).current;
    const first = known.firstSeen.get(template);
    if (first === null || (first !== undefined && first <= time)) return;
    known.firstSeen.set(template, time);
    this.#changed.add(service);
  }

  /** The patterns that are new since the last call. `openedAt` is when the stored logs end and the live ones begin. */
  take(services: readonly ServiceRow[], now: number, openedAt: number): Omit<FleetEvent, 'id'>[] {
    if (this.#changed.size === 0) return [];
    this.#dueAt ??= now + settleMs;
    if (now < this.#dueAt) return [];
    this.#dueAt = undefined;
    this.#templates.merge();
    const subjects = new Map(services.flatMap(({ name, names }) => names.map((called) => [called, name] as const)));
    const events = [...this.#changed].flatMap((service) => {
      const { firstSeen, oldest } = this.#services.get(service) as { firstSeen: FirstSeen; oldest: number };
      const fresh = this.#untold(firstSeen).filter(([, time]) => time > now - pastMs);
      const commonest = fresh.sort(([a], [b]) => b.count - a.count).slice(0, mostAtOnce);
      const titleAt = (time: number): string => {
        if (oldest >= openedAt + storedSlackMs || time - oldest >= oldestMs) return 'new error';
        return time < openedAt ? 'earliest stored error' : 'error first seen';
      };
      return commonest.map(([{ text }, time]) => ({
        time: Math.min(time, now),
        kind: 'pattern' as const,
        subject: subjects.get(service) ?? service,
        text: `${titleAt(time)}: ${cleanName(text, 200)}`,
      }));
    });
    this.#changed.clear();
    return events;
  }

  /** Marks all as told. A pattern that has merged with one that was told is not new. */
  #untold(firstSeen: FirstSeen): [Template, number][] {
    const merged: FirstSeen = new Map();
    for (const [{ current }, time] of firstSeen) {
      const other = merged.get(current);
      merged.set(current, time === null || other === null ? null : Math.min(time, other ?? time));
    }
    firstSeen.clear();
    for (const template of merged.keys()) firstSeen.set(template, null);
    merged.delete(this.#templates.other);
    return [...merged].flatMap(([template, time]): [Template, number][] => (time === null ? [] : [[template, time]]));
  }
}
