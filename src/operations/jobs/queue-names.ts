import { UsageError } from '../../errors.ts';
import type { Origin, QueueRow } from '../../fleet/snapshot.ts';
import type { Session } from '../../session.ts';
import { formatList } from '../../text/format.ts';
import { noSuch } from '../targets.ts';

/** Another name counts only where no queue has this as its own. */
export function queuesNamed(queues: readonly QueueRow[], name: string): QueueRow[] {
  const own = queues.filter((row) => row.name === name);
  return own.length > 0 ? own : queues.filter((row) => row.observation.alias === name);
}

export function noSuchQueue(queues: readonly QueueRow[], name: string): Error {
  return noSuch(
    'queue',
    name,
    queues.map((row) => row.name),
  );
}

/** A write to a named queue must not reach a namesake. */
export function requireOne(name: string, found: readonly { readonly origin: Origin }[]): void {
  if (found.length <= 1) return;
  const places = found.map(({ origin }) => `${origin.observation.system.name} at ${origin.source}`);
  throw new UsageError(
    `queue "${name}" is ambiguous: it is in ${formatList(places)}. Name one source, with ?prefix= if need be`,
  );
}

export function findQueue(session: Session, name: string): QueueRow {
  const { queues } = session.fleet.whole();
  const found = queuesNamed(queues, name);
  requireOne(name, found);
  if (!found[0]) throw noSuchQueue(queues, name);
  return found[0];
}
