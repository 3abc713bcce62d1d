import { UsageError } from '../errors.ts';
import type { Session } from '../session.ts';

export type DashboardOptions = {
  readonly startOnWorkers?: boolean;
  /** For the context switcher. The dashboard closes each session it leaves. */
  readonly contexts?: { readonly names: readonly string[]; open(name: string): Promise<Session> };
};

/** Runs the screen until the user quits, closes the session, and gives the exit code. */
export async function showDashboard(_session: Session, _options: DashboardOptions = {}): Promise<number> {
  throw new UsageError('the dashboard is not built yet');
}
