import { groupBy } from '../collections.ts';
import { pastMs } from '../model/past.ts';
import { plural } from '../text/format.ts';
import { inRuns } from './earlier-events.ts';
import { onsetStepMs } from './onset.ts';
import type { Finding, FleetEvent, Snapshot } from './snapshot.ts';

export type Change = Pick<FleetEvent, 'time' | 'subject' | 'text'>;

const beforeMs = 600_000;
/** A server's past may date a finding only to the minute, and a new error is logged as the trouble begins. */
const afterMs = { seen: 15_000, earlier: 65_000 };
const most = { own: 5, others: 3 };
const ofFindings: readonly FleetEvent['kind'][] = ['began', 'raised', 'cleared'];

/** The subject, with the queues that it serves or the services that serve it. */
function relatives(subject: string, { services, sharedCounters }: Snapshot): Set<string> {
  const counted = sharedCounters.flatMap((counter) => (counter.name === subject ? counter.services : []));
  const related = services.filter(
    ({ name, queues }) => name === subject || counted.includes(name) || queues.some((queue) => queue.name === subject),
  );
  return new Set([subject, ...related.flatMap(({ name, queues }) => [name, ...queues.map((queue) => queue.name)])]);
}

function countOf(kind: FleetEvent['kind'], events: readonly FleetEvent[]): number {
  return events.reduce((sum, event) => sum + (event.kind === kind ? (event.workers ?? 1) : 0), 0);
}

/** Comings and goings that follow each other closely are one rollout. */
function summarizeMoves(moves: readonly FleetEvent[]): Change[] {
  const [left, joined] = [countOf('left', moves), countOf('joined', moves)];
  const [first, ...rest] = moves;
  if (!first || left === 0 || joined === 0) return [...moves];
  // Workers that came first, and that took nobody's place, are a start or a scale.
  if (first.kind === 'joined' && countOf('joined', rest) >= left) return [first, ...summarizeMoves(rest)];
  const others = left === joined ? '' : `, ${Math.abs(left - joined)} more ${left > joined ? 'left' : 'joined'}`;
  return [{ ...first, text: `${plural(Math.min(left, joined), 'worker')} replaced${others}` }];
}

/** A rollout is many comings and goings, and a crash loop many crashes. Each is told once. */
function summarize(events: readonly FleetEvent[]): Change[] {
  const isMove = ({ kind }: FleetEvent): boolean => kind === 'left' || kind === 'joined';
  const [firstCrash, crashes] = [events.find(({ kind }) => kind === 'crashed'), countOf('crashed', events)];
  return [
    ...events.filter((event) => event.kind !== 'crashed' && !isMove(event)),
    ...inRuns(events.filter(isMove), ({ time }) => time).flatMap(summarizeMoves),
    ...(firstCrash
      ? [{ ...firstCrash, text: firstCrash.text + (crashes > (firstCrash.workers ?? 1) ? `; ${crashes} in all` : '') }]
      : []),
  ];
}

/** What changed shortly before a finding began: to its own service and queues first, and the latest first. */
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
  const changes = [...groupBy(recent, (event) => event.subject).values()]
    .flatMap(summarize)
    .sort((a, b) => b.time - a.time);
  return [
    ...changes.filter((change) => related.has(change.subject)).slice(0, most.own),
    ...changes
      .filter((change) => !related.has(change.subject) && change.time <= since + onsetStepMs)
      .slice(0, most.others),
  ];
}
