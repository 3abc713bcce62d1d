import { styled } from '../../text/styled.ts';
import { keyEntries, keyGroups } from '../keys.ts';
import { entries, sections } from '../text/blocks.ts';
import { hang, type Line, pad } from '../text/line.ts';
import type { Page, Tour } from '../view.ts';
import { fixedPage } from './text-page.ts';

const signs = [
  ['- ·', 'unknown, and a gap in a trend; 0 and ▁ are measured'],
  ['≥ ≤ ~', 'at least, at most, about'],
  ['? ok', 'nothing wrong was seen, but not all could be checked'],
  ['dimmed', 'the last figures from a source that is silent'],
] as const;

const keyWidth = 13;
const narrowestColumn = 54;

function row(keys: string, summary: string, width: number): Line[] {
  const lead = [styled('accent', keys.padEnd(keyWidth))];
  return keys.length < keyWidth ? hang(lead, [summary], width) : [lead, ...row('', summary, width)];
}

function describeKeys(fullWidth: number): Line[] {
  const isWide = fullWidth >= 2 * narrowestColumn;
  const width = isWide ? Math.floor(fullWidth / 2) - 1 : fullWidth;
  const groups = keyGroups.map((title): [string, Line[]] => [
    title,
    keyEntries.flatMap(([, { group, keys, summary }]) => (group === title ? row(keys.join(' '), summary, width) : [])),
  ]);
  groups.push(['Signs', signs.flatMap(([sign, meaning]) => row(sign, meaning, width))]);
  if (!isWide) return sections(groups);
  const [left = [], right = []] = [0, 1].map((side) => sections(groups.filter((_, at) => at % 2 === side)));
  return Array.from({ length: Math.max(left.length, right.length) }, (_, at) => [
    ...pad(left[at] ?? [], width + 2),
    ...(right[at] ?? []),
  ]);
}

export function helpPage(tour: Tour = []): Page {
  return fixedPage('Help', (width) =>
    sections([
      ['Things to try', entries(tour, width)],
      ['', describeKeys(width)],
    ]),
  );
}
