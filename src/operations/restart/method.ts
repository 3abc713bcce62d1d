import type { WorkerPart, WorkerRow } from '../../fleet/snapshot.ts';
import type { RestartSteps } from '../../model/controls.ts';
import type { Refusal } from '../../model/write.ts';
import { isRefusal } from '../../model/write.ts';
import type { Session } from '../../session.ts';
import { formatList } from '../../text/format.ts';

export type Offer = { readonly part: WorkerPart; readonly steps: RestartSteps };

/** How one worker is replaced. The steps may come from two systems, as for Sidekiq under Supervisord. */
export type Method = Offer & {
  /** The offers whose `quiet` is used: one, or one for each child that its job system lists. */
  readonly quieters: readonly Offer[];
  readonly drains: RestartSteps['drains'];
  /** From whichever system knows. */
  readonly whenStopped: NonNullable<RestartSteps['whenStopped']>;
};

const defaultTimeoutMs = 60_000;
/** For the exit to be seen, after the longest drain. */
const afterDrainMs = 15_000;

export function canRestart(session: Session, row: WorkerRow): boolean {
  return row.state !== 'stopped' && row.parts.some(({ origin }) => session.controls(origin).restart);
}

/** Stopping and starting go to the system that can respawn; draining to the job system, if it can quiet. */
export function chooseMethod(session: Session, parts: readonly WorkerPart[]): Method | Refusal {
  const offers: Offer[] = [];
  let refusal: Refusal | undefined;
  for (const part of parts) {
    const steps = session.controls(part.origin).restart?.(part.worker);
    if (steps && isRefusal(steps)) refusal ??= steps;
    else if (steps) offers.push({ part, steps });
  }
  const main = offers.find(({ steps }) => steps.respawns) ?? offers[0];
  if (!main) {
    const systems = formatList(parts.map(({ origin }) => origin.observation.system.name));
    return (
      refusal ?? { refusal: `${systems} cannot restart workers; add the source that keeps them up, or use hivetop run` }
    );
  }
  const quieter = offers.findLast(({ steps }) => steps.quiet);
  const quieters = offers.filter(({ part, steps }) => steps.quiet && part.origin === quieter?.part.origin);
  const whenStopped = offers.findLast(({ steps }) => steps.whenStopped)?.steps.whenStopped ?? {};
  return { ...main, quieters, whenStopped, drains: whenStopped.cutsJobs ? 'no' : (quieter ?? main).steps.drains };
}

/** A quiet would reach a replacement of the same name too, so it comes before that starts. A pod's has another name. */
export function quietsFirst({ steps, part, quieters }: Method): boolean {
  return steps.order === 'start-first' && part.worker.pid !== null && quieters.some((one) => one.steps.quietsByName);
}

/** The old worker takes no more jobs before its replacement does. */
export function leavesGap(method: Method): boolean {
  return method.steps.order === 'stop-first' || quietsFirst(method);
}

function longest({ steps, quieters }: Method, pick: (steps: RestartSteps) => number): number {
  return Math.max(pick(steps), ...quieters.map((quieter) => pick(quieter.steps)));
}

export function settleMsOf(method: Method): number {
  return longest(method, (steps) => steps.settleMs);
}

export function timeoutMsOf(method: Method): number {
  const drainMs = (method.whenStopped.drainMs ?? 0) + afterDrainMs;
  return longest(method, (steps) =>
    Math.max(steps.timeoutMs ?? defaultTimeoutMs, method.whenStopped.drainMs ? drainMs : 0),
  );
}
