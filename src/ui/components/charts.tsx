import { memo, type ReactNode } from 'react';
import { formatMetric } from '../../fleet/figures.ts';
import type { TrendName } from '../../fleet/history.ts';
import { formatCount } from '../../text/format.ts';
import type { ViewSnapshot } from '../moment.ts';
import type { Content } from '../panes/pane.ts';
import { Lines } from '../terminal/lines.tsx';
import { metricLabels } from '../text/figures.ts';
import { bars, roundScale } from '../text/graph.ts';
import { type Line, lineWidth, muted, type Size, strong, styled } from '../text/line.ts';
import { edgeSpacing, panelLines } from './panel.tsx';

/** In order of preference. One that these sources cannot give makes way for the next. */
const charted: readonly TrendName[] = [
  'jobsPerSec',
  'errorsPerSec',
  'waiting',
  'loadPercent',
  'cpuPercent',
  'memoryBytes',
];

const narrowestChart = 40;
const axisWidth = 6;

function shortNumber(value: number): string {
  if (value >= 1e6) return `${value / 1e6}M`;
  return value >= 1000 ? `${value / 1000}k` : String(value);
}

function drawChart(moment: ViewSnapshot, name: TrendName, { width, height }: Size): Content {
  const { totals } = moment.snapshot;
  const format = (value: number | null): string =>
    name === 'waiting' ? formatCount(value) : formatMetric(name, { [name]: value });
  const present = name === 'waiting' ? totals.queued : totals.metrics[name];
  const trend = moment.trend('fleet', '', name, width - axisWidth);
  const recorded = moment.peak(name);
  const peak = recorded === null ? present : Math.max(recorded, present ?? 0);
  const top = name === 'loadPercent' ? Math.max(100, peak ?? 0) : roundScale(peak ?? 0);
  const topLabel = name === 'memoryBytes' ? format(top) : shortNumber(Math.round(top * 10) / 10);
  const style = !peak ? 'muted' : name === 'errorsPerSec' ? 'bad' : 'accent';
  const title = [strong(name === 'waiting' ? 'Queued' : metricLabels[name])];
  const now = [
    muted('now '),
    strong(name === 'waiting' ? format(present) : formatMetric(name, totals.metrics, totals.bounds)),
  ];
  const nowAndPeak = [...now, muted('  peak '), format(peak)];
  return {
    title,
    corner: lineWidth([...title, ...nowAndPeak]) + edgeSpacing <= width ? nowAndPeak : now,
    lines: bars(trend, height, 0, top).map((row, at) => {
      const label = peak === null ? '' : at === 0 ? topLabel : at === height - 1 ? '0' : '';
      return [muted(`${label.padStart(axisWidth - 2)} ┤`), styled(style, row)];
    }),
    note: [muted(`${moment.spanLabel} ago`)],
    status: [muted('now')],
  };
}

/** The fleet's totals over time. */
export const Charts = memo(function Charts({
  moment,
  width,
  height,
}: Size & { readonly moment: ViewSnapshot }): ReactNode {
  const isUnknown = (name: TrendName): number => Number(moment.peak(name) === null);
  const knownCount = charted.filter((name) => !isUnknown(name)).length;
  const count = Math.max(2, Math.min(4, Math.floor(width / narrowestChart), knownCount || charted.length));
  const chosen = charted.toSorted((a, b) => isUnknown(a) - isUnknown(b)).slice(0, count);
  const panels = charted
    .filter((name) => chosen.includes(name))
    .map((name, at) => {
      const own = Math.floor((width + at) / count);
      const content = drawChart(moment, name, { width: own - 4, height: height - 2 });
      return panelLines({ content, width: own, height, hasBorders: true });
    });
  const beside = (left: Line[], right: Line[]): Line[] => left.map((line, row) => line.concat(right[row] ?? []));
  return <Lines lines={panels.reduce(beside)} />;
});
