import { contextNames, resolveSettings } from '../config/resolve.ts';
import type { Scope } from '../fleet/snapshot.ts';
import { Session } from '../session.ts';
import type { DashboardOptions } from '../ui/dashboard.ts';
import type { commonFlags, Invocation } from './command.ts';

/** Opens the dashboard on the sources that the command line stands for. */
export async function watchFleet(
  { operands, flags }: Invocation<typeof commonFlags>,
  scope: Scope,
  options: DashboardOptions & { readonly ascii: boolean },
): Promise<number> {
  const session = await Session.open(await resolveSettings(operands, flags), { scope });
  // The sources connect while the screen's code loads.
  const [{ showDashboard }, names] = await Promise.all([import('../ui/dashboard.ts'), contextNames()]);
  const open = async (context: string): Promise<Session> =>
    Session.open(await resolveSettings([], { ...flags, context }));
  return showDashboard(session, { ...options, contexts: { names, open } });
}
