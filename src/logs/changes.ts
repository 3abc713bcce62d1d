import { logNamesOf } from '../systems/registry.ts';
import type { ChangesOf, Process } from './patterns.ts';

/** The parts of a fleet's snapshot that tell when its services changed. */
type FleetChanges = {
  readonly services: readonly {
    readonly name: string;
    readonly label: string;
    readonly names: readonly string[];
    readonly workers: readonly (Process & { readonly startedAt: number | null })[];
  }[];
  readonly findings: readonly { readonly scope: string; readonly subject: string; readonly since: number }[];
};

/** Workers that started within this of each other were replaced in one rollout. */
const rolloutGapMs = 300_000;
/** A start is known to the second. A finding follows its first errors by a window or two. */
const leadMs = { worker: 1000, finding: 15_000 } as const;

/** For `PatternTable.list`: when a service's findings began, and when the workers of its last rollout started. */
export function changesIn({ services, findings }: FleetChanges): ChangesOf {
  return (logName, { host, pid }) => {
    const own = services.filter(
      ({ names, workers }) =>
        names.some((name) => logNamesOf(name).includes(logName)) ||
        (pid !== null && workers.some((worker) => worker.pid === pid && worker.host === host)),
    );
    const subjects = new Set(own.flatMap(({ name, label }) => [name, label]));
    const starts = own
      .flatMap(({ workers }) => workers.flatMap(({ startedAt }) => startedAt ?? []))
      .sort((a, b) => a - b);
    const rollout = starts.slice(starts.findLastIndex((at, index) => at - (starts[index - 1] ?? 0) > rolloutGapMs));
    return [
      ...rollout.map((at) => ({ at, what: 'a worker was replaced', leadMs: leadMs.worker })),
      ...findings
        .filter(({ scope, subject }) => scope === 'service' && subjects.has(subject))
        .map(({ since }) => ({ at: since, what: 'a finding began', leadMs: leadMs.finding })),
    ];
  };
}
