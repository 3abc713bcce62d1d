import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { changesBefore } from '../../fleet/changes-before.ts';
import type { Finding } from '../../fleet/snapshot.ts';
import { formatDuration } from '../../text/format.ts';
import { muted } from '../../text/styled.ts';
import { type Entry, entries } from '../text/blocks.ts';
import type { Line } from '../text/line.ts';

type Dated = Pick<Finding, 'subject' | 'since' | 'onset'>;

/** The rates of some systems are known only this long after their first answer. */
const openingMs = 35_000;
const labelWidth = 13;

export function describeOnset({ since, onset }: Dated, fleet: ViewSnapshot): string {
  const time = fleet.formatTime(since);
  if (onset === 'unknown')
    return `already so when ${Math.abs(since - fleet.openedAt) < openingMs ? 'opened' : 'first seen'}, at ${time}`;
  const age = formatDuration(fleet.now - since);
  return onset === 'known' ? `${time}, ${age} ago` : `${time} or earlier, at least ${age} ago`;
}

/** When a finding began, and what changed just before. */
export function findingLines(finding: Dated, fleet: ViewSnapshot, width: number): Line[] {
  const changes = changesBefore(finding, fleet.snapshot, fleet.events, fleet.openedAt);
  const title = finding.onset === 'unknown' ? 'Before that' : 'Just before';
  const listed = changes.map(
    ({ time, subject, text }, at): Entry => [
      at === 0 ? title : '',
      [muted(`${fleet.formatTime(time)} `), `${fleet.serviceLabel(subject)}: ${text}`],
    ],
  );
  const none: Entry = [title, muted('no change is known')];
  return entries(
    [['Began', describeOnset(finding, fleet)], ...(listed.length > 0 ? listed : [none])],
    width,
    labelWidth,
  );
}
