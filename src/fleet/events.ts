import { groupBy, isSameList } from '../collections.ts';
import { formatDuration, formatList, plural } from '../text/format.ts';
import { unknownSuffix } from './health.ts';
import type { Finding, FleetEvent, ServiceRow, Snapshot, WorkerRow } from './snapshot.ts';
import { hasProcess, workerLabel } from './workers.ts';

export const keptEvents = 2000;

/**
 * The processes in `workers` under an id that `others` lacks. They are keyed by host and pid, as an id also changes
 * when a second source learns of the worker.
 */
function processesApart(workers: readonly WorkerRow[], others: readonly WorkerRow[]): Map<string, WorkerRow> {
  const ids = new Set(others.filter(hasProcess).map((row) => row.id));
  const apart = workers.filter((row) => hasProcess(row) && !ids.has(row.id));
  return new Map(apart.map((row) => [row.pid === null ? row.id : `${row.host}:${row.pid}`, row]));
}

function isSameWorker(a: WorkerRow, b: WorkerRow): boolean {
  return a === b || (a.id === b.id && a.state === b.state);
}

/** The workers, before and after, of the services whose workers are not the same. */
function changedWorkers(before: Snapshot, after: Snapshot): [WorkerRow[], WorkerRow[]] {
  const earlier = new Map(before.services.map(({ name, workers }) => [name, workers]));
  const later: WorkerRow[] = [];
  for (const { name, workers } of after.services) {
    if (isSameList(earlier.get(name) ?? [], workers, isSameWorker)) earlier.delete(name);
    else for (const row of workers) later.push(row);
  }
  return [[...earlier.values()].flat(), later];
}

/** What happened while we watched, and what the servers tell of the time before. */
export class EventLog {
  /** Oldest first. A new array after every change. */
  entries: readonly FleetEvent[] = [];
  #nextId = 0;

  add(...events: readonly Omit<FleetEvent, 'id'>[]): void {
    if (events.length === 0) return;
    const added = events.map((event) => ({ ...event, id: this.#nextId++ }));
    this.entries = [...this.entries, ...added].sort((a, b) => a.time - b.time).slice(-keptEvents);
  }

  /** Notes how the fleet changed between two snapshots. */
  compare(before: Snapshot, after: Snapshot): void {
    const events = [crashes, settingChanges, comingsAndGoings, findingChanges].flatMap((find) => [
      ...find(before, after),
    ]);
    this.add(...events.slice(-keptEvents).map((event) => ({ ...event, time: after.time })));
  }
}

type Happening = Omit<FleetEvent, 'id' | 'time'>;

function* comingsAndGoings(before: Snapshot, after: Snapshot): Iterable<Happening> {
  // The workers of a source's first answer were there all along.
  const heard = new Set(before.sources.filter((source) => source.seenAt !== null).map((source) => source.name));
  if (heard.size === 0 || before.workers === after.workers) return;
  const [earlier, later] = changedWorkers(before, after);
  const [was, is] = [processesApart(earlier, later), processesApart(later, earlier)];
  const changes = {
    left: [...was].filter(([key]) => !is.has(key)),
    joined: [...is].filter(([key, row]) => !was.has(key) && row.parts.some((part) => heard.has(part.origin.source))),
  };
  for (const kind of ['left', 'joined'] as const) {
    for (const [subject, group] of groupBy(changes[kind], ([, row]) => row.service)) {
      const labels = formatList(
        group.map(([, row]) => workerLabel(row)),
        4,
      );
      yield { kind, subject, workers: group.length, text: `${plural(group.length, 'worker')} ${kind}: ${labels}` };
    }
  }
}

function* crashes(before: Snapshot, after: Snapshot): Iterable<Happening> {
  const crashed = after.services.filter((service) => service.crashes.length > 0);
  if (crashed.length === 0) return;
  const earlier = new Map(before.services.map((service) => [service.name, service.crashes]));
  for (const { name, crashes } of crashed) {
    const known = earlier.get(name);
    if (!known) continue;
    // A crash's time is worked out anew at each poll, so it moves a little.
    const latest = known.reduce((time, crash) => Math.max(time, crash.at), before.time - 60_000);
    const fresh = crashes.filter((crash) => crash.at > latest + 1000);
    for (const crash of fresh.length > 0 ? fresh : crashes.slice(known.length)) {
      yield { kind: 'crashed', subject: name, text: `a worker crashed: ${crash.reason}` };
    }
  }
}

/** Scales and pauses, whoever made them. */
function* settingChanges(before: Snapshot, after: Snapshot): Iterable<Happening> {
  // Another source adds to what is expected of a service, which is no scale.
  const sameSystems = (a: ServiceRow, b: ServiceRow): boolean =>
    isSameList(a.origins, b.origins, (x, y) => x.key === y.key);
  for (const [was, is] of changedRows(before.services, after.services, 'name', 'expectedWorkers')) {
    if (sameSystems(was, is))
      yield {
        kind: 'scaled',
        subject: is.name,
        text: `scaled from ${was.expectedWorkers} to ${plural(is.expectedWorkers ?? 0, 'worker')}`,
      };
  }
  for (const [, { name, paused }] of changedRows(before.queues, after.queues, 'id', 'paused')) {
    const kind = paused ? 'paused' : 'resumed';
    yield { kind, subject: name, text: `queue ${kind}` };
  }
}

/** The rows, before and after, in which `field` went from one known value to another. */
function changedRows<Row>(
  before: readonly Row[],
  after: readonly Row[],
  key: keyof Row,
  field: keyof Row,
): [Row, Row][] {
  if (isSameList(before, after, (a, b) => a[key] === b[key] && a[field] === b[field])) return [];
  const earlier = new Map(before.map((row) => [row[key], row]));
  return after.flatMap((is): [Row, Row][] => {
    const was = earlier.get(is[key]);
    return was && was[field] !== null && is[field] !== null && was[field] !== is[field] ? [[was, is]] : [];
  });
}

export function findingOfEvent({ id, since, onset }: Finding): FleetEvent['finding'] {
  return { id, since, onset };
}

function* findingChanges(before: Snapshot, after: Snapshot): Iterable<Happening> {
  if (isSameList(before.findings, after.findings, (a, b) => a.id === b.id)) return;
  const [was, is] = [before, after].map(({ findings }) => new Set(findings.map((finding) => finding.id)));
  // A source that goes from slow to lost has not recovered.
  const troubled = new Set(after.findings.flatMap(({ scope, rowId }) => (scope === 'source' ? rowId : [])));
  for (const finding of before.findings) {
    const { id, scope, rowId, subject, text, since, onset } = finding;
    if (is?.has(id) || (scope === 'source' && troubled.has(rowId))) continue;
    yield {
      kind: 'cleared',
      subject,
      text: `over after ${onset === 'known' ? '' : 'at least '}${formatDuration(after.time - since)}: ${text.replace(unknownSuffix, '')}`,
      finding: findingOfEvent(finding),
    };
  }
  for (const finding of after.findings) {
    const { id, subject, text, onset } = finding;
    // The time of the event is then only when the watching began.
    const already = onset === 'known' ? '' : ' (already so when first seen)';
    if (!was?.has(id)) yield { kind: 'raised', subject, text: text + already, finding: findingOfEvent(finding) };
  }
}
