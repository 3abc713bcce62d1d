import { formatClock, formatCount } from '../../text/format.ts';
import type { Controller } from '../controller.ts';
import type { Page } from '../panes/pane.ts';
import { TextPage } from '../panes/text-page.ts';
import { formatWhen } from '../text/figures.ts';
import { type Line, muted, styled } from '../text/line.ts';
import { findingSpan } from '../text/states.ts';
import { type Entry, entries, sections } from './layout.ts';

const mostFindingsListed = 500;

function describe({ moment: { snapshot, now }, logs }: Controller, width: number): Line[] {
  const findings = snapshot.findings
    .slice(0, mostFindingsListed)
    .map((finding): Entry => [`since ${formatClock(finding.since)}`, findingSpan(finding)]);
  const unlisted = snapshot.findings.length - findings.length;
  if (unlisted > 0) findings.push(['', muted(`and ${formatCount(unlisted)} more; hivetop check prints them all`)]);
  const sources = snapshot.sources.map(({ name, state, error, seenAt, notices, looksFor }): [string, Line[]] => {
    const systems = snapshot.origins.filter(({ source }) => source === name).map(({ observation }) => observation);
    const lines: Entry[] = [
      ['State', [styled(state === 'connected' ? 'good' : 'warning', state), error ? `: ${error}` : '']],
      ['Last answer', formatWhen(seenAt, now)],
      ['Looks for', looksFor],
      ...notices.map((notice): Entry => ['Notice', styled('warning', notice)]),
      ...systems.flatMap(({ system, facts }): Entry[] => [['Found', system.name], ...Object.entries(facts ?? {})]),
    ];
    return [name, entries(lines, width)];
  });
  return sections([
    ['Findings', findings.length > 0 ? entries(findings, width) : [[muted('None.')]]],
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

export function overviewPage(ui: Controller): Page {
  return new TextPage('Findings and sources', (width) => describe(ui, width));
}
