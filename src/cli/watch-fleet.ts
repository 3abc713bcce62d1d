import { contextNames, resolveContext, resolveSettings } from '../config/resolve.ts';
import { RefusedError } from '../errors.ts';
import type { Scope } from '../fleet/snapshot.ts';
import { Session } from '../session.ts';
import type { DashboardOptions } from '../ui/dashboard.ts';
import type { commonFlags, Invocation } from './command.ts';
import type { atFlag } from './flags.ts';

/** Opens the dashboard on the sources that the command line stands for. */
export async function watchFleet(
  { operands, flags }: Invocation<typeof commonFlags & typeof atFlag>,
  scope: Scope,
  options: DashboardOptions,
): Promise<number> {
  const session = await Session.open(await resolveSettings(operands, flags), { scope, at: flags.at });
  // The sources connect while the screen's code loads.
  const [{ showDashboard }, names] = await Promise.all([import('../ui/dashboard.ts'), contextNames()]);
  const open = async (context: string): Promise<Session> => Session.open(await resolveContext(context, flags));
  // A source that is away is waited for, but a wrong password will not mend itself.
  const quit = new AbortController();
  void session.refusals().then((lines) => lines.length > 0 && quit.abort(new RefusedError(lines.join('; '))));
  const exitCode = await showDashboard(session, { ...options, contexts: { names, open }, signal: quit.signal });
  quit.signal.throwIfAborted();
  return exitCode;
}
