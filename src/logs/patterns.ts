import { getOrAdd } from '../collections.ts';
import type { LogEntry } from '../model/log-entry.ts';
import { type Template, Templates } from '../text/templates/templates.ts';
import { headlineOf } from './headline.ts';

/** The entries of one level that share a template. */
export type LogPattern = {
  /** It stays with the pattern as entries are added. When two patterns merge, the older id is kept. */
  readonly id: number;
  readonly template: string;
  readonly level: number;
  readonly count: number;
  /** The one with the most entries first. */
  readonly services: readonly string[];
  readonly firstAt: number;
  readonly lastAt: number;
  /** What it is new since, as a phrase: "a worker was replaced". */
  readonly newSince: string | null;
  /** Its entries in each of `cells` equal parts of the time that the whole table covers. */
  trend(cells: number): number[];
  /** Whether an entry is one of its own. */
  has(entry: Pick<LogEntry, 'level' | 'message'>): boolean;
};

/** Something that happened to a service, after which a pattern that was not there before is worth a look. */
export type ServiceChange = { readonly at: number; readonly what: string; readonly leadMs: number };

export type Process = Pick<LogEntry, 'host' | 'pid'>;

/** It is asked about the name that a service logs under, and the process that last wrote under that name. */
export type ChangesOf = (service: string, writer: Process) => readonly ServiceChange[];

type Row = {
  id: number;
  count: number;
  firstAt: number;
  lastAt: number;
  readonly services: Map<string, number>;
  /** Counts by time, in steps of the table's `#stepMs`. */
  steps: Map<number, number>;
};

const maxSteps = 240;
const maxServices = 100;
/** A pattern that begins this near the start of its service's log may have been there before. */
const leastAbsenceMs = 2000;

function addTo<Key>(counts: Map<Key, number>, key: Key, count: number): void {
  counts.set(key, (counts.get(key) ?? 0) + count);
}

/** Folds entries into patterns, in any order and in bounded memory. */
export class PatternTable {
  readonly #templates = new Templates((from, into) => this.#merge(from, into), headlineOf);
  /** By template, then by level. */
  readonly #rows = new Map<Template, Map<number, Row>>();
  /** When the entries of each service begin. */
  readonly #logStarts = new Map<string, number>();
  readonly #lastWriters = new Map<string, Process & { readonly time: number }>();
  #nextId = 1;
  #stepMs = 16;
  #firstAt = Number.POSITIVE_INFINITY;
  #lastAt = Number.NEGATIVE_INFINITY;

  add({ time, level, service, host, pid, message }: LogEntry): void {
    const template = this.#templates.add(message);
    const row = this.#rowOf(template.current, level);
    this.#firstAt = Math.min(this.#firstAt, time);
    this.#lastAt = Math.max(this.#lastAt, time);
    while (this.#lastAt - this.#firstAt > maxSteps * this.#stepMs) this.#widenSteps();
    row.count++;
    row.firstAt = Math.min(row.firstAt, time);
    row.lastAt = Math.max(row.lastAt, time);
    if (row.services.size < maxServices || row.services.has(service)) addTo(row.services, service, 1);
    addTo(row.steps, Math.floor(time / this.#stepMs), 1);
    this.noteLogged(service, time);
    const writer = this.#lastWriters.get(service);
    if (pid !== null && pid !== writer?.pid && time >= (writer?.time ?? time))
      this.#lastWriters.set(service, { host, pid, time });
  }

  /** Says that a service's log goes back to `time`, for an entry that is not added because a filter hides it. */
  noteLogged(service: string, time: number): void {
    if (!(time >= (this.#logStarts.get(service) ?? Number.NaN))) this.#logStarts.set(service, time);
  }

  /** New patterns first, then the commonest. */
  list(changesOf: ChangesOf = () => []): LogPattern[] {
    this.#templates.merge();
    const changes = new Map<string, readonly ServiceChange[]>();
    const changesOnce = (service: string): readonly ServiceChange[] =>
      getOrAdd(changes, service, () => changesOf(service, this.#lastWriters.get(service) ?? { host: null, pid: null }));
    return [...this.#rows]
      .flatMap(([template, rows]) => [...rows].map(([level, row]) => this.#describe(template, level, row, changesOnce)))
      .sort(
        (a, b) => Number(!a.newSince) - Number(!b.newSince) || b.count - a.count || a.level - b.level || a.id - b.id,
      );
  }

  #describe(
    template: Template,
    level: number,
    row: Row,
    changesOf: (service: string) => readonly ServiceChange[],
  ): LogPattern {
    const { id, count, firstAt, lastAt } = row;
    const { other } = this.#templates;
    const services = [...row.services].sort((a, b) => b[1] - a[1]).map(([name]) => name);
    // It is new only where the log goes back far enough to show that it was absent before.
    const [change] = services.flatMap((service) => {
      const logStart = this.#logStarts.get(service) ?? firstAt;
      if (firstAt - logStart < leastAbsenceMs) return [];
      return changesOf(service).filter(({ at, leadMs }) => logStart < at && firstAt >= at - leadMs);
    });
    return {
      ...{ id, template: template.text, level, count, services, firstAt, lastAt },
      newSince: template === other ? null : (change?.what ?? null),
      trend: (cells) => this.#trend(row, cells),
      has: (entry) => {
        if (entry.level !== level) return false;
        const found = this.#templates.find(entry.message);
        return found ? found.current === template.current : template === other;
      },
    };
  }

  #trend({ steps }: Row, cells: number): number[] {
    const counts = new Array<number>(cells).fill(0);
    const [first, last] = [Math.floor(this.#firstAt / this.#stepMs), Math.floor(this.#lastAt / this.#stepMs)];
    for (const [step, count] of steps) {
      const cell =
        last === first ? cells - 1 : Math.min(cells - 1, Math.floor(((step - first) * cells) / (last - first)));
      counts[cell] = (counts[cell] as number) + count;
    }
    return counts;
  }

  #rowOf(template: Template, level: number): Row {
    return getOrAdd(
      getOrAdd(this.#rows, template, () => new Map<number, Row>()),
      level,
      () => ({
        id: this.#nextId++,
        count: 0,
        firstAt: Infinity,
        lastAt: -Infinity,
        services: new Map(),
        steps: new Map(),
      }),
    );
  }

  #widenSteps(): void {
    this.#stepMs *= 2;
    for (const rows of this.#rows.values()) {
      for (const row of rows.values()) {
        const narrow = row.steps;
        row.steps = new Map();
        for (const [step, count] of narrow) addTo(row.steps, Math.floor(step / 2), count);
      }
    }
  }

  #merge(from: Template, into: Template): void {
    for (const [level, gone] of this.#rows.get(from) ?? []) {
      const kept = this.#rowOf(into, level);
      kept.id = Math.min(kept.id, gone.id);
      kept.count += gone.count;
      kept.firstAt = Math.min(kept.firstAt, gone.firstAt);
      kept.lastAt = Math.max(kept.lastAt, gone.lastAt);
      for (const [service, count] of gone.services) addTo(kept.services, service, count);
      for (const [step, count] of gone.steps) addTo(kept.steps, step, count);
    }
    this.#rows.delete(from);
  }
}
