import { patternIdOf } from '../logs/pattern-ids.ts';
import type { LogPattern } from '../logs/patterns.ts';
import { levelNames } from '../model/log-entry.ts';
import { formatClock, formatCount, formatDate, formatList } from '../text/format.ts';
import { formatTable } from './table.ts';

const trendCells = 12;
const bars = '▁▂▃▄▅▆▇';

function sparkline(counts: readonly number[]): string {
  const peak = Math.max(1, ...counts);
  return counts.map((count) => bars[Math.ceil((count / peak) * (bars.length - 1))]).join('');
}

export function patternsAsJson(patterns: readonly LogPattern[]): string {
  const lines = patterns.map(({ template, count, level, services, firstAt, lastAt, trend, newSince }) => ({
    patternId: patternIdOf(template),
    template,
    count,
    level: levelNames[level - 1],
    services,
    first: new Date(firstAt).toJSON(),
    last: new Date(lastAt).toJSON(),
    trend: trend(trendCells),
    new: newSince !== null,
  }));
  return lines.map((line) => `${JSON.stringify(line)}\n`).join('');
}

export async function patternsAsText(patterns: readonly LogPattern[], verbose: boolean): Promise<string> {
  if (patterns.length === 0) return '';
  const today = new Date().setHours(0, 0, 0, 0);
  const formatTime = patterns.every(({ firstAt }) => firstAt >= today) ? formatClock : formatDate;
  const left = (title: string, cell: (pattern: LogPattern) => string) => ({ title, align: 'left' as const, cell });
  const columns = [
    ...(verbose ? [left('ID', ({ template }) => patternIdOf(template))] : []),
    ...(patterns[0]?.newSince ? [left('NEW', ({ newSince }) => (newSince ? 'new' : ''))] : []),
    { title: 'COUNT', cell: ({ count }: LogPattern) => formatCount(count) },
    left('LEVEL', ({ level }) => levelNames[level - 1] ?? ''),
    left('TREND', ({ trend }) => sparkline(trend(trendCells))),
    left('FIRST', ({ firstAt }) => formatTime(firstAt)),
    left('LAST', ({ lastAt }) => formatTime(lastAt)),
    left('SERVICES', ({ services }) => formatList(services, 3)),
    left('PATTERN', ({ template }) => template),
  ];
  return `${await formatTable(columns, patterns)}\n`;
}
