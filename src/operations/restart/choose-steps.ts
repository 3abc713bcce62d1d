import type { WholeFleet } from '../../fleet/fleet.ts';
import type { WorkerRow } from '../../fleet/snapshot.ts';
import { isRefusal, type Refusal } from '../../model/write.ts';
import type { Session } from '../../session.ts';
import { isManager, workersInside } from '../nesting.ts';
import { chooseMethod } from './method.ts';
import type { LeftOut, PlannedStep } from './types.ts';

export function notInService({ state, parts }: WorkerRow): Refusal | undefined {
  if (state === 'stopped') return { refusal: 'it is stopped' };
  if (!parts.some(({ worker }) => worker.surplus)) return undefined;
  return { refusal: 'it is surplus and on its way out; hivetop worker kill ends it now' };
}

/**
 * A step for each chosen worker that can be restarted. None is replaced twice: where a worker and those inside it are
 * both chosen, the steps are theirs if they come back by themselves, unless it is a manager that does too.
 */
export function chooseSteps(
  session: Session,
  fleet: WholeFleet,
  rows: readonly WorkerRow[],
): { steps: PlannedStep[]; leftOut: LeftOut[] } {
  const leftOut: LeftOut[] = [];
  const possible = new Map<WorkerRow, PlannedStep>();
  for (const row of rows) {
    const method = notInService(row) ?? chooseMethod(session, row.parts);
    if (isRefusal(method)) leftOut.push({ row, reason: method.refusal });
    else possible.set(row, { row, method, inside: workersInside(fleet, row) });
  }
  const respawns = (row: WorkerRow): boolean => possible.get(row)?.method.steps.respawns ?? false;
  const steps = [...possible.values()].filter(({ row, inside }) => {
    if (!inside.some(respawns) || (isManager(row) && respawns(row))) return true;
    const why = respawns(row) ? 'name it alone to restart it' : 'nothing is known to start it again';
    leftOut.push({ row, reason: `the workers inside it are restarted instead; ${why}` });
    return false;
  });
  const covered = new Set(steps.flatMap(({ inside }) => inside));
  return {
    steps: steps.filter(({ row }) => !covered.has(row)),
    leftOut: leftOut.filter(({ row }) => !covered.has(row)),
  };
}
