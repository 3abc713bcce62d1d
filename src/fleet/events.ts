import { groupBy, isSameList } from '../collections.ts';
import { formatDuration, formatList, plural } from '../text/format.ts';
import { unknownSuffix } from './health.ts';
import type { FleetEvent, Snapshot, WorkerRow } from './snapshot.ts';
import { hasProcess, workerLabel } from './workers.ts';

const keptEvents = 2000;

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
  const changed = after.services.filter(
    ({ name, workers }) => !(isSameList(earlier.get(name) ?? [], workers, isSameWorker) && earlier.delete(name)),
  );
  return [[...earlier.values()].flat(), changed.flatMap((service) => service.workers)];
}

/** What happened while we watched. */
export class EventLog {
  /** Oldest first. A new array after every change. */
  entries: readonly FleetEvent[] = [];
  #nextId = 0;

  add(...events: readonly Omit<FleetEvent, 'id'>[]): void {
    if (events.length === 0) return;
    this.entries = [...this.entries, ...events.map((event) => ({ ...event, id: this.#nextId++ }))].slice(-keptEvents);
  }

  /** Notes how the fleet changed between two snapshots. */
  compare(before: Snapshot, after: Snapshot): void {
    const events = [...crashes(before, after), ...comingsAndGoings(before, after), ...findingChanges(before, after)];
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
      yield { kind, subject, text: `${plural(group.length, 'worker')} ${kind}: ${labels}` };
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

function* findingChanges(before: Snapshot, after: Snapshot): Iterable<Happening> {
  if (isSameList(before.findings, after.findings, (a, b) => a.id === b.id)) return;
  const [was, is] = [before, after].map(({ findings }) => new Set(findings.map((finding) => finding.id)));
  // A source that goes from slow to lost has not recovered.
  const troubled = new Set(after.findings.flatMap(({ scope, rowId }) => (scope === 'source' ? rowId : [])));
  for (const { id, scope, rowId, subject, text, since } of before.findings) {
    if (is?.has(id) || (scope === 'source' && troubled.has(rowId))) continue;
    yield {
      kind: 'cleared',
      subject,
      text: `over after ${formatDuration(after.time - since)}: ${text.replace(unknownSuffix, '')}`,
    };
  }
  for (const { id, subject, text } of after.findings) if (!was?.has(id)) yield { kind: 'raised', subject, text };
}
