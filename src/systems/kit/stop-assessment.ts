import { constants } from 'node:os';
import { unique } from '../../collections.ts';
import type { Drains } from '../../model/write.ts';
import { signalName } from '../../process/signals.ts';
import type { StopPlan } from '../../process/stop/plan.ts';
import { formatDuration } from '../../text/format.ts';
import type { Command } from '../profiles/command.ts';

/** What asking a worker to leave will do. */
export type StopAssessment = {
  /** For the preview: "send TERM". */
  readonly action: string;
  readonly drains: Drains;
  readonly warnings: readonly string[];
  /** Those of the warnings that do not hold for a worker which its job system has quieted first. */
  readonly unlessQuieted?: readonly string[];
};

/** The signal that drains its framework, or else the keeper's own. */
export function stopSignalOf(command: Command | undefined, keeperSignal: number): number {
  const drain = command?.profile?.drain;
  return drain ? constants.signals[`SIG${drain.signal}`] : keeperSignal;
}

/** For a worker of which only the command line can be seen, and which gets `signal` once. */
export function assessCommand(command: Command | undefined, signal: number): StopAssessment {
  const action = `send ${signalName(signal)}`;
  const { framework, drain } = command?.profile ?? {};
  if (drain?.quiet) {
    const limit = formatDuration((drain.limitSec ?? 0) * 1000);
    const warning = `${framework} cuts its jobs ${limit} after the signal, unless it is quieted first through its own source or on its machine`;
    return { action, drains: 'no', warnings: [warning], unlessQuieted: [warning] };
  }
  const isKnown = drain && !drain.provedBy && !drain.doubt && signal === stopSignalOf(command, signal);
  const drains = signal === constants.signals.SIGKILL ? 'no' : isKnown ? 'yes' : 'unknown';
  const doubts = drain?.doubt ? [drain.doubt] : [];
  return { action, drains, warnings: doubts, unlessQuieted: doubts };
}

/** For a worker whose process tree can be seen. `drains` overrules the plan, as for a worker that is still booting. */
export function assessPlan(
  service: string,
  { holders, wrapped }: StopPlan,
  keeperSignal: number,
  drains: Drains,
): StopAssessment {
  const signals = holders.length > 0 ? holders.map(({ signal }) => signal) : [keeperSignal];
  const name = unique(signals.map(signalName)).join(' and ');
  const quiet = holders.find(({ drain }) => drain?.quiet)?.drain?.quiet;
  const when = quiet ? ` once it is quiet (${quiet.signal}) and has no job` : '';
  const action = `send ${name}${wrapped ? ' to the worker behind the wrapper' : ''}${when}`;
  const doubts = unique(holders.flatMap(({ drain }) => drain?.doubt ?? []));
  const warnings = drains === 'no' ? [`${service} has no handler for ${name}, so it dies at once`] : doubts;
  return { action, drains, warnings, unlessQuieted: doubts };
}

/** The least that is known of several workers' draining. */
export function leastDrains(stops: readonly Pick<StopAssessment, 'drains'>[]): Drains {
  return (['no', 'unknown'] as const).find((kind) => stops.some(({ drains }) => drains === kind)) ?? 'yes';
}
