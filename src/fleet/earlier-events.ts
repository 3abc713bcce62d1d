import { isSameList } from '../collections.ts';
import { type Past, type PastEvent, pastMs } from '../model/past.ts';
import { formatList, plural } from '../text/format.ts';
import { findingOfEvent, keptEvents } from './events.ts';
import type { FleetEvent, Origin, ServiceRow, Snapshot } from './snapshot.ts';
import { hasProcess, workerLabel } from './workers.ts';

type NewEvent = Omit<FleetEvent, 'id'>;
type Run<T> = [T, ...T[]];

/** What follows the one before within this time is told as one event. */
const togetherMs = 60_000;
/** A system is looked through for this long after its first answer, as not all of it may be in that. */
const openingMs = 30_000;

/** Oldest first, cut wherever more than a minute passes. */
export function inRuns<T>(items: readonly T[], timeOf: (item: T) => number): Run<T>[] {
  const runs: Run<T>[] = [];
  for (const item of items.toSorted((a, b) => timeOf(a) - timeOf(b))) {
    const run = runs.at(-1);
    if (run && timeOf(item) - timeOf(run.at(-1) as T) <= togetherMs) run.push(item);
    else runs.push([item]);
  }
  return runs;
}

function ofService({ name, workers, crashes, exits }: ServiceRow, isWanted: (at: number) => boolean): NewEvent[] {
  const wanted = <T extends { readonly at: number }>(items: readonly T[]): Run<T>[] =>
    inRuns(
      items.filter(({ at }) => isWanted(at)),
      ({ at }) => at,
    );
  const starts = workers.flatMap((row) =>
    hasProcess(row) && row.parentId === null && row.startedAt !== null && isWanted(row.startedAt)
      ? { at: row.startedAt, row }
      : [],
  );
  const stops = Object.values(exits)
    .flat()
    .filter(({ at }) => !crashes.some((crash) => Math.abs(crash.at - at) < 1000));
  const event = (kind: FleetEvent['kind'], run: Run<{ readonly at: number }>, text: string): NewEvent => {
    return { time: run[0].at, kind, subject: name, workers: run.length, text };
  };
  const crashed = (count: number): string => (count > 1 ? plural(count, 'crash', 'crashes') : 'a worker crashed');
  return [
    ...wanted(crashes).map((run) => event('crashed', run, `${crashed(run.length)}: ${run[0].reason}`)),
    ...wanted(stops).map((run) => event('left', run, `${plural(run.length, 'worker')} left: ${run[0].reason}`)),
    ...wanted(starts).map((run) => {
      const labels = run.map(({ row }) => workerLabel(row));
      return event('joined', run, `${plural(run.length, 'worker')} started: ${formatList(labels, 4)}`);
    }),
  ];
}

/** Makes the events of the hour before each system was first seen, once. What comes later is seen as it happens. */
export class EarlierEvents {
  /** When each system first answered, by its key. */
  readonly #openedAt = new Map<string, number>();
  readonly #told = new Set<string>();
  readonly #toldOrigins = new Map<string, readonly Origin[]>();
  #lastOpenedAt = Number.NEGATIVE_INFINITY;

  find(snapshot: Snapshot, pasts: readonly (readonly [Origin, Past])[]): NewEvent[] {
    const { time, origins } = snapshot;
    for (const { key } of origins) {
      if (this.#openedAt.has(key)) continue;
      this.#openedAt.set(key, time);
      this.#lastOpenedAt = time;
    }
    const isOpening = time - this.#lastOpenedAt <= openingMs;
    const events = [
      ...pasts.flatMap(([origin, { events = [] }]) =>
        events.flatMap((event) => this.#ofServer(event, origin, snapshot)),
      ),
      ...(isOpening ? this.#untold(snapshot.services).flatMap((service) => this.#ofService(service, time)) : []),
      ...this.#ofFindings(snapshot),
    ];
    return events.sort((a, b) => a.time - b.time).slice(-keptEvents);
  }

  #isNew(key: string): boolean {
    return !this.#told.has(key) && Boolean(this.#told.add(key));
  }

  #ofServer({ at, kind, text, queue, service }: PastEvent, origin: Origin, fleet: Snapshot): NewEvent[] {
    if (at >= (this.#openedAt.get(origin.key) ?? 0) || at < fleet.time - pastMs) return [];
    const subject =
      queue !== undefined
        ? fleet.queues.find((row) => row.origin.key === origin.key && row.observation.id === queue)?.name
        : service === undefined
          ? origin.observation.system.name
          : fleet.services.find(({ names }) => names.includes(service))?.name;
    return subject !== undefined && this.#isNew(`${origin.key} ${subject} ${kind} ${at}`)
      ? [{ time: at, kind, subject, text }]
      : [];
  }

  /** Leaves out those whose systems are the same as at the last look, which in a large fleet are thousands. */
  #untold(services: readonly ServiceRow[]): ServiceRow[] {
    const untold: ServiceRow[] = [];
    for (const service of services) {
      if (isSameList(this.#toldOrigins.get(service.name) ?? [], service.origins)) continue;
      this.#toldOrigins.set(service.name, service.origins);
      untold.push(service);
    }
    return untold;
  }

  #ofService(service: ServiceRow, now: number): NewEvent[] {
    // Two sources may each tell of one worker, and a service takes another name when its keeper answers.
    const fresh = service.origins.filter(({ key }) => service.names.every((name) => !this.#told.has(`${key} ${name}`)));
    if (fresh.length === 0) return [];
    for (const { key } of fresh) this.#told.add(`${key} ${service.name}`);
    const openedAt = Math.min(...service.origins.map(({ key }) => this.#openedAt.get(key) ?? now));
    return ofService(service, (at) => at < openedAt && at > now - pastMs).filter(({ kind, time }) => {
      const minute = Math.floor(time / togetherMs);
      const keys = (at: number): string[] => service.names.map((name) => `${kind} ${name} ${at}`);
      const isTold =
        fresh.length < service.origins.length &&
        [-1, 0, 1].flatMap((by) => keys(minute + by)).some((key) => this.#told.has(key));
      for (const key of keys(minute)) this.#told.add(key);
      return !isTold;
    });
  }

  #ofFindings({ findings }: Snapshot): NewEvent[] {
    const [openedAt = 0] = this.#openedAt.values();
    return findings
      .filter(({ id, since, onset }) => onset === 'known' && since < openedAt && this.#isNew(id))
      .map((finding) => ({
        time: finding.since,
        kind: 'began',
        subject: finding.subject,
        text: finding.text,
        finding: findingOfEvent(finding),
      }));
  }
}
