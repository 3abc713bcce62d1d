import { findingText, unjudgedText } from '../../columns/states.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { formatClock, formatCount, formatWhen } from '../../text/format.ts';
import { muted, styled } from '../../text/styled.ts';
import type { LogBuffer } from '../logs/log-buffer.ts';
import { type Entry, entries, sections } from '../text/blocks.ts';
import { type Line, wrap } from '../text/line.ts';
import { describeOnset, findingLines } from '../time/finding-detail.ts';
import type { Page } from '../view.ts';
import { TextPage } from './text-page.ts';

const mostFindingsListed = 500;

/** The worst findings have their details here. The others have them in their row's details, and among the events. */
const mostDetailed = 20;

function listFindings(fleet: ViewSnapshot, width: number): Line[] {
  const { findings } = fleet.snapshot;
  const lines = findings
    .slice(0, mostFindingsListed)
    .flatMap((finding, at) =>
      at < mostDetailed
        ? [
            ...wrap([findingText(finding)], width),
            ...findingLines(finding, fleet, width - 2).map((line) => ['  ', ...line]),
          ]
        : wrap([findingText(finding), muted(` (${describeOnset(finding, fleet)})`)], width),
    );
  const unlisted = findings.length - mostFindingsListed;
  if (unlisted > 0) lines.push([muted(`and ${formatCount(unlisted)} more; hivetop check prints them all`)]);
  return lines.length > 0 ? lines : [[muted('None.')]];
}

function describe(fleet: ViewSnapshot, logs: LogBuffer, width: number): Line[] {
  const { snapshot, now, unjudged } = fleet;
  const sources = snapshot.sources.map(
    ({ name, state, error, seenAt, progress, unreadable, notices, looksFor }): [string, Line[]] => {
      const systems = snapshot.origins.filter(({ source }) => source === name).map(({ observation }) => observation);
      const lines: Entry[] = [
        ['State', [styled(state === 'connected' ? 'good' : 'warning', state), error ? `: ${error}` : '']],
        ['Busy with', progress],
        ['Last answer', formatWhen(seenAt, now)],
        ['Looks for', looksFor],
        ...unreadable.map((text): Entry => ['Unreadable', styled('bad', text)]),
        ...notices.map((notice): Entry => ['Notice', styled('warning', notice)]),
        ...systems.flatMap(({ system, facts }): Entry[] => [['Found', system.name], ...Object.entries(facts ?? {})]),
      ];
      return [name, entries(lines, width)];
    },
  );
  return sections([
    ['Findings', listFindings(fleet, width)],
    ['', unjudged.flatMap((gap) => wrap([unjudgedText(gap)], width))],
    ...sources,
    [
      'Notices about the logs',
      entries(
        logs.notices.map(({ time, text }) => [formatClock(time), text]),
        width,
      ),
    ],
  ]);
}

export function overviewPage(logs: LogBuffer): Page {
  return new TextPage('Findings and sources', {
    text:
      ({ fleet }) =>
      (width) =>
        describe(fleet, logs, width),
  });
}
