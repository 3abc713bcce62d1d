import { exitCodes, RefusedError, UsageError } from '../errors.ts';
import { isIncomplete } from '../fleet/health.ts';
import type { Scope } from '../fleet/snapshot.ts';
import { type Alert, Alerts } from '../monitoring/alerts.ts';
import { checkScope } from '../operations/targets.ts';
import type { Session } from '../session.ts';
import { formatDate } from '../text/format.ts';
import type { commonFlags, Invocation } from './command.ts';
import type { reportFlags } from './flags.ts';
import { findingJson } from './fleet-json.ts';
import { isoTime, print, printJson } from './output.ts';
import { untilStopped } from './until-stopped.ts';
import { withSession } from './with-session.ts';

export function alertJson({ event, time, finding, text }: Alert): object {
  return { event, time: isoTime(time), id: finding.id, ...findingJson(finding), text };
}

/** Calls `listener` when a finding is raised and when it clears. Gives the way to stop. */
export function onAlert({ fleet }: Session, listener: (alert: Alert) => void): () => void {
  const alerts = new Alerts();
  return fleet.subscribe(() => alerts.step(fleet.snapshot).forEach(listener));
}

/** `check --follow`. A source that is away is a finding like any other, and is waited for. */
export function followFindings(
  invocation: Invocation<typeof commonFlags & typeof reportFlags>,
  scope: Scope,
): Promise<number> {
  return withSession(invocation, { scope, needs: 'health' }, async (session) => {
    if (session.openAt !== null) throw new UsageError('a recording is judged at one time; leave out --follow');
    const stopped = untilStopped();
    onAlert(session, (alert) => {
      if (invocation.flags.json) printJson(alertJson(alert));
      else print(`${formatDate(alert.time)}  ${alert.event.padEnd(7)}  ${alert.text}`);
    });
    const refusals = await session.refusals();
    if (refusals.length > 0) throw new RefusedError(refusals.join('; '));
    if (!session.statuses().some(isIncomplete)) checkScope(session.fleet.whole(), scope);
    await stopped;
    return exitCodes.done;
  });
}
