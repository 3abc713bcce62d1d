import { UsageError } from '../../errors.ts';
import type { Origin } from '../../fleet/snapshot.ts';
import { type AnyJobSet, allJobSets, type JobActionName, type JobControls } from '../../model/job-controls.ts';
import type { Session } from '../../session.ts';

/* What each system offers for its jobs, and why not the rest. */

type InSystem = { readonly origin: Origin };

/** Looked up for each use, as a reconnect replaces them. */
export function controlsOf(session: Session, origin: Origin): JobControls {
  const controls = session.controls(origin).jobs;
  if (!controls) throw new UsageError(`${origin.observation.system.name} does not show its jobs`);
  return controls;
}

export function jobSetsFor(session: Session, { origin }: InSystem): AnyJobSet[] {
  const sets = session.controls(origin).jobs?.sets ?? {};
  return allJobSets.filter((set) => sets[set]);
}

export function jobActionsFor(session: Session, { origin }: InSystem, set: AnyJobSet): readonly JobActionName[] {
  return session.controls(origin).jobs?.sets[set] ?? [];
}

/** A sentence for each set and action that the system lacks. */
export function whyNotOffered(session: Session, { origin }: InSystem): string[] {
  const controls = session.controls(origin).jobs;
  if (!controls) return origin.stale ? [] : [`${origin.observation.system.name} does not show its jobs.`];
  return Object.entries(controls.lacks).map(([what, reason]) =>
    allJobSets.some((set) => set === what) ? `No list of ${what} jobs: ${reason}.` : `No ${what}: ${reason}.`,
  );
}

export function notOffered(origin: Origin, what: string, reason: string | undefined): string {
  return `${what} is not offered for ${origin.observation.system.name}${reason ? `: ${reason}` : ''}`;
}
