import { Box } from 'ink';
import { memo, type ReactNode } from 'react';
import { formatBoundCount, metricLabels } from '../../columns/common.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { formatMetric } from '../../fleet/figures.ts';
import type { TrendName } from '../../fleet/history.ts';
import { formatCount } from '../../text/format.ts';
import { muted, strong, styled } from '../../text/styled.ts';
import { bars, roundScale } from '../text/graph.ts';
import { lineWidth, type Size } from '../text/line.ts';
import type { Content } from '../view.ts';
import { edgeSpacing, Panel } from './panel.tsx';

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

function drawChart(fleet: ViewSnapshot, name: TrendName, { width, height }: Size): Content {
  const { totals } = fleet.snapshot;
  const format = (value: number | null): string =>
    name === 'waiting' ? formatCount(value) : formatMetric(name, { [name]: value });
  const present = name === 'waiting' ? totals.queued : totals.metrics[name];
  const trend = fleet.trend('fleet', '', name, width - axisWidth);
  const recorded = fleet.peak(name);
  const peak = recorded === null ? present : Math.max(recorded, present ?? 0);
  const top = name === 'loadPercent' ? Math.max(100, peak ?? 0) : roundScale(peak ?? 0);
  const topLabel = name === 'memoryBytes' ? format(top) : shortNumber(Math.round(top * 10) / 10);
  const style = !peak ? 'muted' : name === 'errorsPerSec' ? 'bad' : 'accent';
  const title = [strong(name === 'waiting' ? 'Queued' : metricLabels[name])];
  const now = [
    muted('now '),
    strong(
      name === 'waiting'
        ? formatBoundCount(present, totals.bounds.queued)
        : formatMetric(name, totals.metrics, totals.bounds),
    ),
  ];
  const nowAndPeak = [...now, muted('  peak '), format(peak)];
  return {
    title,
    corner: lineWidth([...title, ...nowAndPeak]) + edgeSpacing <= width ? nowAndPeak : now,
    lines: bars(trend, height, 0, top).map((row, at) => {
      const label = peak === null ? '' : at === 0 ? topLabel : at === height - 1 ? '0' : '';
      return [muted(`${label.padStart(axisWidth - 2)} ┤`), styled(style, row)];
    }),
    note: [muted(`${fleet.periodLabel} ago`)],
    status: [muted('now')],
  };
}

/** The fleet's totals over time. */
export const Charts = memo(function Charts({
  fleet,
  width,
  height,
}: Size & { readonly fleet: ViewSnapshot }): ReactNode {
  const isUnknown = (name: TrendName): number => Number(fleet.peak(name) === null);
  const knownCount = charted.filter((name) => !isUnknown(name)).length;
  const count = Math.max(2, Math.min(4, Math.floor(width / narrowestChart), knownCount || charted.length));
  const chosen = charted.toSorted((a, b) => isUnknown(a) - isUnknown(b)).slice(0, count);
  const panels = charted
    .filter((name) => chosen.includes(name))
    .map((name, at) => {
      const own = Math.floor((width + at) / count);
      const content = drawChart(fleet, name, { width: own - 4, height: height - 2 });
      return (
        <Box key={name} width={own}>
          <Panel content={content} width={own} height={height} hasBorders />
        </Box>
      );
    });
  return <Box>{panels}</Box>;
});
