import { groupBy } from '../collections.ts';
import { pastMs } from '../model/past.ts';
import { plural } from '../text/format.ts';
import type { Finding, FleetEvent, Snapshot } from './snapshot.ts';

export type Change = Pick<FleetEvent, 'time' | 'subject' | 'text'>;

const beforeMs = 600_000;
/** A server's past may date a finding only to the minute, and a new error is logged as the trouble begins. */
const afterMs = { seen: 15_000, earlier: 65_000 };
const mostChanges = 8;
const ofFindings: readonly FleetEvent['kind'][] = ['began', 'raised', 'cleared'];

/** The subject, with the queues that it serves or the services that serve it. */
function relatives(subject: string, { services, sharedCounters }: Snapshot): Set<string> {
  const counted = sharedCounters.flatMap((counter) => (counter.name === subject ? counter.services : []));
  const related = services.filter(
    ({ name, queues }) => name === subject || counted.includes(name) || queues.some((queue) => queue.name === subject),
  );
  return new Set([subject, ...related.flatMap(({ name, queues }) => [name, ...queues.map((queue) => queue.name)])]);
}

/** A rollout is many comings and goings, and a crash loop many crashes. Each is told once. */
function summarize(events: readonly FleetEvent[]): Change[] {
  const count = (kind: FleetEvent['kind']): number =>
    events.reduce((sum, event) => sum + (event.kind === kind ? (event.workers ?? 1) : 0), 0);
  const [left, joined, crashes] = [count('left'), count('joined'), count('crashed')];
  const moves = events.filter(({ kind }) => kind === 'left' || kind === 'joined');
  const [firstMove, firstCrash] = [moves[0], events.find(({ kind }) => kind === 'crashed')];
  const replaced = Math.min(left, joined);
  const rest = left === joined ? '' : `, ${Math.abs(left - joined)} more ${left > joined ? 'left' : 'joined'}`;
  return [
    ...events.filter((event) => event.kind !== 'crashed' && !moves.includes(event)),
    ...(firstMove && replaced > 0 ? [{ ...firstMove, text: `${plural(replaced, 'worker')} replaced${rest}` }] : moves),
    ...(firstCrash
      ? [{ ...firstCrash, text: firstCrash.text + (crashes > (firstCrash.workers ?? 1) ? `; ${crashes} in all` : '') }]
      : []),
  ];
}

/** What changed shortly before a finding began, oldest first. Where there is much, what is nearest to it is kept. */
export function changesBefore(
  { subject, since, onset }: Pick<Finding, 'subject' | 'since' | 'onset'>,
  snapshot: Snapshot,
  events: readonly FleetEvent[],
  openedAt: number,
): Change[] {
  const from = since - (onset === 'known' ? beforeMs : pastMs);
  const to = since + (since < openedAt ? afterMs.earlier : afterMs.seen);
  const recent = events.filter(({ time, kind }) => time >= from && time <= to && !ofFindings.includes(kind));
  if (recent.length === 0) return [];
  const related = relatives(subject, snapshot);
  return [...groupBy(recent, (event) => event.subject).values()]
    .flatMap(summarize)
    .sort((a, b) => Number(related.has(b.subject)) - Number(related.has(a.subject)) || b.time - a.time)
    .slice(0, mostChanges)
    .sort((a, b) => a.time - b.time);
}
