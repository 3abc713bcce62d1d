import { UsageError } from '../../errors.ts';
import type { QueueRow } from '../../fleet/snapshot.ts';
import type { Session } from '../../session.ts';
import { type Proposal, propose } from '../proposal.ts';
import { controlsOf, notOffered } from './offers.ts';

/** Which of the two its system offers for a queue in this state. */
export function pauseActionFor(session: Session, { origin, paused }: QueueRow): 'pause' | 'resume' | null {
  const action = paused ? 'resume' : 'pause';
  return session.controls(origin).jobs?.[action] ? action : null;
}

export async function proposePause(session: Session, action: 'pause' | 'resume', row: QueueRow): Promise<Proposal> {
  // The row may be from before a reconnect.
  const queue = session.fleet.whole().queues.find(({ id }) => id === row.id);
  if (!queue) throw new UsageError(`queue "${row.name}" has gone`);
  const { origin, name, observation } = queue;
  const controls = controlsOf(session, origin);
  const plan = controls[action]?.bind(controls, observation);
  if (!plan) throw new UsageError(notOffered(origin, `"${action}"`, controls.lacks.pause));
  const title = `${action === 'pause' ? 'Pause' : 'Resume'} queue ${name}`;
  return propose(session, { action, title, subject: name, parts: [{ origin, plan }] }, {});
}
