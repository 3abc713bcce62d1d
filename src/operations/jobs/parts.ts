import { groupBy } from '../../collections.ts';
import type { Origin, QueueRow } from '../../fleet/snapshot.ts';
import type { AnyJobSet, JobControls, JobRead, StoredPage } from '../../model/job-controls.ts';
import type { Session } from '../../session.ts';
import { staleRefusal } from '../gate.ts';
import { ask } from '../proposal.ts';
import { type JobQuery, setsOf } from './query.ts';
import { queuesNamed } from './queue-names.ts';

/** One read: a set of one queue, or one that several queues share. */
export type Part = {
  readonly origin: Origin;
  readonly controls: JobControls;
  readonly set: AnyJobSet;
  readonly rows: ReadonlyMap<string, QueueRow>;
  readonly queueIds: readonly string[] | null;
  total: number;
};

/** So many reads are begun before their turn, each for about so many jobs, since most sets are small. */
export const ahead = { parts: 64, jobs: 200 };
/** Past this many queues, a set that was empty at the last poll is not read. */
const manyQueues = 50;

function countOf(row: QueueRow, set: AnyJobSet): number | null {
  return set === 'completed' || set === 'waiting-children' ? null : row[set];
}

export function planParts(session: Session, query: JobQuery, gaps: string[]): Part[] {
  const { origins, queues } = session.fleet.whole();
  const ids = query.queues && new Set(query.queues.map(({ id }) => id));
  const named = query.queueName === undefined ? null : queuesNamed(queues, query.queueName);
  const chosen = named ?? queues.filter(({ id }) => ids?.has(id) ?? true);
  // A shared set can name a queue that has no row.
  const isOpen = !ids && !named?.length;
  const rowsByOrigin = groupBy(chosen, ({ origin }) => origin.key);
  if (ids && chosen.length < ids.size) gaps.push('a queue has gone');
  for (const { name, searching } of session.statuses()) {
    if (searching && isOpen) gaps.push(`${name}: the search for queues has not finished`);
  }
  return setsOf(query).flatMap((set) =>
    origins.flatMap((origin): Part[] => {
      const rows = rowsByOrigin.get(origin.key) ?? [];
      const controls = session.controls(origin).jobs;
      if (origin.stale && rows.length > 0) gaps.push(staleRefusal(origin));
      if (origin.stale || !controls || (rows.length === 0 && !isOpen)) return [];
      if (!controls.sets[set]) {
        // That failures are kept elsewhere matters to any search. A set that the system has no such thing as does not.
        const reason = rows.length > 0 && (set === 'failed' || query.states) && controls.lacks[set];
        if (reason) gaps.push(reason);
        return [];
      }
      const partOf = (some: readonly QueueRow[]): Part => {
        const byId = new Map(some.map((row) => [row.observation.id, row]));
        const total = some.reduce((sum, row) => sum + (countOf(row, set) ?? 0), 0);
        return { origin, controls, set, rows: byId, queueIds: [...byId.keys()], total };
      };
      if (controls.sharedSets?.includes(set)) {
        if (!isOpen) return [partOf(rows)];
        const { queueName: id } = query;
        if (id === undefined) return [{ ...partOf(rows), queueIds: null }];
        const hasOtherName = queues.some((row) => row.origin.key === origin.key && row.observation.id === id);
        return hasOtherName ? [] : [{ ...partOf([]), queueIds: [id] }];
      }
      return rows.filter((row) => rows.length <= manyQueues || countOf(row, set) !== 0).map((row) => partOf([row]));
    }),
  );
}

/** Starts reading at once, and gives the pages when they are asked for. */
export function readAhead(
  session: Session,
  { origin, controls }: Part,
  request: JobRead,
): () => Promise<StoredPage | null> {
  const pages = controls.read(request)[Symbol.asyncIterator]();
  const next = async (): Promise<StoredPage | null> => (await ask(origin, () => pages.next(), session)).value ?? null;
  const begun: (StoredPage | null)[] = [];
  let isTurn = false;
  const starting = (async (): Promise<void> => {
    for (let read = 0; !isTurn && read < Math.min(ahead.jobs, request.limit ?? ahead.jobs) && begun.at(-1) !== null; ) {
      begun.push(await next());
      read += begun.at(-1)?.read ?? 0;
    }
  })();
  // It may fail after the search has ended.
  starting.catch(() => {});
  return async () => {
    isTurn = true;
    await starting;
    return begun.length > 0 ? (begun.shift() ?? null) : next();
  };
}
