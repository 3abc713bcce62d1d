import type { WorkerExit } from '../../model/observation.ts';
import { signalName } from '../signals.ts';
import type { StopPlan } from './plan.ts';

/** How a keeper's own process ended. `signal` is a name, such as SIGTERM. */
export type ProcessEnd = { readonly code: number | null; readonly signal: string | null };

/** What that says of the worker, given the last plan that was made for its tree. */
export function classifyExit(
  { code, signal }: ProcessEnd,
  plan?: Pick<StopPlan, 'wrapped' | 'hidesExit'>,
): Pick<WorkerExit, 'how' | 'reason'> {
  if (code === null) return { how: 'signal', reason: `ended by ${signal}` };
  if (code === 0 && plan?.hidesExit) {
    return { how: 'unknown', reason: "exit 0, but its wrapper hides the worker's exit code; use exec, or pipefail" };
  }
  // A wrapper passes on the signal that ended its command as 128 and that signal's number.
  if (plan?.wrapped && code > 128 && code < 160)
    return { how: 'signal', reason: `ended by SIG${signalName(code - 128)}` };
  return { how: code === 0 ? 'clean' : 'error', reason: `exit ${code}` };
}
