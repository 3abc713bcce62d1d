import { exitCodes } from '../errors.ts';
import { isIncomplete } from '../fleet/health.ts';
import type { Scope } from '../fleet/snapshot.ts';
import { findUnjudged } from '../fleet/unjudged.ts';
import { checkScope } from '../operations/targets.ts';
import type { Session } from '../session.ts';
import { plural } from '../text/format.ts';
import { sleep } from '../time.ts';
import type { commonFlags, Invocation } from './command.ts';
import type { reportFlags } from './flags.ts';
import { findingJson, fleetJson, sourceJson } from './fleet-json.ts';
import { isoTime, print, printJson } from './output.ts';
import { printNotices, reportFailures, withSession } from './with-session.ts';

type Reporting = Invocation<typeof commonFlags & typeof reportFlags>;

type FleetPrint = { readonly json?: boolean; readonly list?: boolean; readonly window?: number };

/** Prints a session's fleet once, and gives the exit code. */
export async function printSession(session: Session, { json, list = false, window }: FleetPrint): Promise<number> {
  const snapshot = await session.diagnose({ windowSec: window });
  const exitCode = await reportFailures(session);
  if (exitCode === exitCodes.done) checkScope(session.fleet.whole(), session.fleet.scope);
  printNotices(snapshot);
  if (json) printJson(fleetJson(snapshot));
  else {
    const { formatFleet } = await import('./fleet-text.ts');
    print(await formatFleet(snapshot, list));
  }
  return exitCode;
}

/** `top -b` and `top --json`. */
export function printFleet(invocation: Reporting, scope: Scope): Promise<number> {
  return withSession(invocation, { scope, once: true }, (session) => printSession(session, invocation.flags));
}

/** `check`. */
export function printFindings(invocation: Reporting, scope: Scope): Promise<number> {
  const { json, window } = invocation.flags;
  return withSession(invocation, { scope, once: true, needs: 'health' }, async (session) => {
    // Trends, such as a growing backlog, need the window even where no rate does.
    if (window && !session.isReplay && (await session.failures()).length === 0) await sleep(window * 1000);
    const snapshot = await session.diagnose({ windowSec: window, confirmed: true });
    const { time, sources, services, queues, findings } = snapshot;
    const reached = sources.every((source) => source.state === 'connected');
    // A name that was not found may be in the part that was not searched.
    if (!sources.some(isIncomplete)) checkScope(session.fleet.whole(), scope);
    printNotices({ ...snapshot, findings: [] });
    const unjudged = findUnjudged(snapshot, session.settings.thresholds);
    const healthy = findings.length === 0 && !unjudged.some(({ blocking }) => blocking);
    if (json) {
      printJson({
        time: isoTime(time),
        healthy,
        findings: findings.map(findingJson),
        unjudged,
        sources: sources.map(sourceJson),
      });
    } else {
      const judged =
        services.length === 0 && queues.length > 0
          ? plural(queues.length, 'queue')
          : plural(services.length, 'service');
      const verdict = healthy ? [`ok: no findings in ${judged}`] : findings.map(({ text }) => text);
      print([...verdict, ...unjudged.map(({ text }) => `not judged: ${text}`)].join('\n'));
    }
    if (!reached) return exitCodes.source;
    return healthy ? exitCodes.done : exitCodes.failed;
  });
}
