import { groupBy } from '../collections.ts';
import type { WholeFleet } from '../fleet/fleet.ts';
import type { WorkerRow } from '../fleet/snapshot.ts';
import { hasProcess } from '../fleet/workers.ts';
import { keepUnchanged } from '../systems/kit/unchanged.ts';

/* Workers that run inside others, and so stop with them. */

const byParent = keepUnchanged((workers: readonly WorkerRow[]) =>
  groupBy(
    workers.filter((row) => row.parentId !== null && hasProcess(row)),
    (row) => row.parentId,
  ),
);

export function isManager({ parts }: WorkerRow): boolean {
  return parts.some(({ worker }) => worker.isManager);
}

/** Its children that have a process, and theirs. */
export function workersInside({ workers }: WholeFleet, outer: WorkerRow): WorkerRow[] {
  const children = byParent(workers);
  const found = new Set(children.get(outer.id));
  for (const row of found) for (const child of children.get(row.id) ?? []) found.add(child);
  return [...found].filter(({ id }) => id !== outer.id);
}

/** The ids of the rows that `isChosen`, and of those inside them. */
export function idsWithin(fleet: WholeFleet, isChosen: (row: WorkerRow) => boolean): Set<string> {
  const rows = fleet.workers.filter(isChosen).flatMap((row) => [row, ...workersInside(fleet, row)]);
  return new Set(rows.map(({ id }) => id));
}
