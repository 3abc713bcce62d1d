import { Box } from 'ink';
import { memo, type ReactNode } from 'react';
import { formatBoundCount, metricLabels } from '../../columns/common.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { formatMetric } from '../../fleet/figures.ts';
import type { TrendName } from '../../fleet/history.ts';
import { formatClock, formatCount } from '../../text/format.ts';
import { muted, type Style, strong, styled } from '../../text/styled.ts';
import { bars, roundScale } from '../text/graph.ts';
import { type Line, lineWidth, type Size } from '../text/line.ts';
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
const finePeriodMs = 300_000;

function shortNumber(value: number): string {
  if (value >= 1e6) return `${value / 1e6}M`;
  return value >= 1000 ? `${value / 1000}k` : String(value);
}

/** A row of bars, in which those that are only lower bounds are dim. */
function dimmed(row: string, style: Style, partial: readonly boolean[]): Line {
  const starts = [0, ...partial.flatMap((is, cell) => (cell > 0 && is !== partial[cell - 1] ? cell : []))];
  return starts.map((start, at) => styled(partial[start] ? 'muted' : style, row.slice(start, starts[at + 1])));
}

function drawChart(fleet: ViewSnapshot, name: TrendName, { width, height }: Size): Content {
  const { totals } = fleet.snapshot;
  const format = (value: number | null): string =>
    name === 'waiting' ? formatCount(value) : formatMetric(name, { [name]: value });
  const present = name === 'waiting' ? totals.queued : totals.metrics[name];
  const trend = fleet.trend('fleet', '', name, width - axisWidth);
  const recorded = fleet.peak(name);
  const peak = recorded === null ? present : Math.max(recorded, present ?? 0);
  // Over a long period a bar is a mean of many readings, and a scale that held their peak would flatten it.
  const tallest = fleet.periodMs > finePeriodMs ? Math.max(0, ...trend.map((value) => value ?? 0)) : (peak ?? 0);
  const top = name === 'loadPercent' ? Math.max(100, tallest) : roundScale(tallest);
  const partial = fleet.partialCells(name, trend.length).map((is, cell) => is && trend[cell] !== null);
  const topLabel = name === 'memoryBytes' ? format(top) : shortNumber(Math.round(top * 10) / 10);
  const style = !peak ? 'muted' : name === 'errorsPerSec' ? 'bad' : 'accent';
  const title = [strong(name === 'waiting' ? 'Queued' : metricLabels[name])];
  const now = [
    muted(fleet.isPast ? 'then ' : 'now '),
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
      return [muted(`${label.padStart(axisWidth - 2)} ┤`), ...dimmed(row, style, partial)];
    }),
    note: [
      muted(fleet.isPast ? `${fleet.periodLabel} before` : `${fleet.periodLabel} ago`),
      muted(partial.includes(true) ? ', dim: at least' : ''),
    ],
    status: [muted(fleet.isPast ? formatClock(fleet.now) : 'now')],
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
