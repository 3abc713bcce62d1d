import { HivetopError, RefusedError, SourceError } from '../../../errors.ts';
import type { RestartSteps } from '../../../model/controls.ts';
import type { WorkerObservation } from '../../../model/observation.ts';
import type { Refusal } from '../../../model/write.ts';
import type { Rpc } from '../../../protocols/beekeeper/rpc.ts';
import { statusMethods } from '../../../protocols/beekeeper/status.ts';
import { cleanName } from '../../../text/clean.ts';
import { asFields } from '../../../text/wire.ts';
import { pause } from '../../../time.ts';
import { labelOf, supervisorClass, toyBrokerClass } from './classes.ts';
import type { Member } from './member.ts';
import type { Roster } from './roster.ts';

export const restartMethod = '_bkpr.supervisor.restart_workers';

const attempts = 5;
const answerMs = 1500;
/** For a change to spread from the supervisor that took it to the others. */
const spreadMs = 100;

async function wearsLabel(rpc: Rpc, { identity }: Member, signal: AbortSignal): Promise<boolean> {
  await pause(spreadMs, signal);
  const filter = { host: identity.host, pool: identity.pool, class: labelOf(identity.class, identity.pid) };
  const reply = await rpc.call(statusMethods.table, filter, answerMs);
  signal.throwIfAborted();
  const rows = reply.kind === 'result' && Array.isArray(reply.result) ? reply.result : [];
  return rows.some((row) => asFields(row)?.class === filter.class);
}

/**
 * A supervisor restarts by class, never by pid. So the worker's row in the table gets a class of its own, and
 * that class is restarted. The worker's next report takes the label off again; if that comes too early, nothing
 * matches and nothing is stopped. A second TERM does no harm, so the whole is repeated until the label has held.
 */
async function stopAlone(rpc: Rpc, roster: Roster, member: Member, signal: AbortSignal): Promise<void> {
  const { identity } = member;
  const label = labelOf(identity.class, identity.pid);
  const hasLeft = (): boolean => !roster.members.at(identity);
  const takeLabelOff = (): Promise<void> => rpc.report(statusMethods.report, identity);
  for (let attempt = 0; attempt < attempts; attempt++) {
    if (hasLeft()) return;
    await rpc.report(statusMethods.report, { ...identity, class: label });
    if (!(await wearsLabel(rpc, member, signal))) continue;
    try {
      await rpc.notify(restartMethod, { host: identity.host, pool: identity.pool, class: label });
      if (!(await wearsLabel(rpc, member, signal))) continue;
      // A stuck worker sends no report, and the stock tools would show the label for good.
      if (member.stuck && !hasLeft()) await takeLabelOff();
    } catch (error) {
      if (error instanceof RefusedError) await takeLabelOff();
      // If the link broke with the request on its way, the next link's reports will show whether it arrived.
      if (error instanceof RefusedError || !(error instanceof SourceError)) throw error;
    }
    return;
  }
  if (!hasLeft()) throw new HivetopError('no supervisor confirmed the request');
}

function refusalFor({ identity, pool }: Member, supervised: boolean): string | null {
  const name = cleanName(pool.id);
  const wholePool = `it restarts only with its whole pool: bkpr --pool ${name} restart`;
  if (identity.class === supervisorClass) return `a supervisor carries out the restarts, so ${wholePool}`;
  if (identity.class === toyBrokerClass) return `this worker is the broker itself, so ${wholePool}`;
  if (!pool.firstHand) return `pool ${name} does not report to this broker; add the broker of its bus as a source`;
  if (supervised && [...pool.members.values()].some((other) => other.isSupervisor && !other.stuck)) return null;
  return `the supervisor of pool ${name} does not answer`;
}

export function restartSteps(
  rpc: Rpc,
  roster: Roster,
  worker: WorkerObservation,
  supervised: boolean,
): RestartSteps | Refusal {
  const member = roster.members.find(worker);
  if (!member) return { refusal: 'it has left' };
  const refusal = refusalFor(member, supervised);
  if (refusal) return { refusal };
  return {
    order: 'stop-first',
    summary: 'its supervisor sends TERM, it finishes its calls, and the pool starts a new one',
    drains: 'yes',
    respawns: true,
    settleMs: 5000,
    recovery:
      `See "hivetop logs -l error", deploy a fix and restart again. If a worker failed to compile or start, the cause is ` +
      `in ${worker.pool}-pool.log under /var/log on ${worker.host}, and only "bkpr --pool ${worker.pool} restart" there brings it back.`,
    stop: (signal) => stopAlone(rpc, roster, member, signal),
    isReplacement: ({ host, pool }) => host === worker.host && pool === worker.pool,
  };
}
