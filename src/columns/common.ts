import type { Figures } from '../fleet/aggregate.ts';
import { formatBound, formatMetric, metricTitles } from '../fleet/figures.ts';
import { type Bound, type Bounds, errorRatio, type MetricName, type Metrics } from '../model/metrics.ts';
import { formatAge, formatCount, formatRate, unknown } from '../text/format.ts';
import { muted, styled } from '../text/styled.ts';
import { type ColumnOptions, countColumn, textColumn, type ValueColumn } from './column.ts';
import { type State, stateCell, stateRank } from './states.ts';
import type { ViewSnapshot } from './view-snapshot.ts';

/* Columns that several tables have. */

export const metricLabels: Readonly<Record<MetricName, string>> = {
  jobsPerSec: 'Jobs/s',
  notificationsPerSec: 'Notifications/s',
  errorsPerSec: 'Errors/s',
  loadPercent: 'Load',
  cpuPercent: 'CPU',
  memoryBytes: 'Memory',
};

/** The letters are bkpr-top's. */
const sortKeys: Readonly<Record<MetricName, string>> = {
  jobsPerSec: 'C',
  notificationsPerSec: 'N',
  errorsPerSec: 'E',
  loadPercent: 'L',
  cpuPercent: 'U',
  memoryBytes: 'M',
};

/** A row holds its figures under `metrics`, or as fields of its own. */
type Measured = { readonly bounds?: Bounds } & ({ readonly metrics: Metrics } | Partial<Metrics>);

/** "At least 0%" is true of any process. */
export function saysNothing(name: MetricName, metrics: Partial<Metrics>, bounds: Bounds = {}): boolean {
  return (name === 'cpuPercent' || name === 'loadPercent') && bounds[name] === 'atLeast' && (metrics[name] ?? 0) < 0.5;
}

export function metricColumn<Row extends Measured>(name: MetricName, options: ColumnOptions<Row>): ValueColumn<Row> {
  const metricsOf = (row: Measured): Partial<Metrics> => ('metrics' in row ? row.metrics : row);
  return countColumn(metricLabels[name], (row: Row) => metricsOf(row)[name] ?? null, {
    title: metricTitles[name],
    sortKey: sortKeys[name],
    optional: true,
    plain: (row) => formatMetric(name, metricsOf(row), row.bounds),
    cell(row) {
      const text = saysNothing(name, metricsOf(row), row.bounds)
        ? unknown
        : formatMetric(name, metricsOf(row), row.bounds);
      return name === 'errorsPerSec' && metricsOf(row)[name] ? styled('bad', text) : text;
    },
    ...options,
  });
}

export function formatBoundCount(count: number | null, bound: Bound | undefined): string {
  return formatBound(formatCount(count), count, bound);
}

/** A count that is marked when the row's `bounds` name it. */
export function boundCountColumn<Row extends { readonly bounds?: Bounds }>(
  name: string,
  value: (row: Row) => number | null,
  figure: keyof Bounds,
  options: ColumnOptions<Row>,
): ValueColumn<Row> {
  const cell = (row: Row): string => formatBoundCount(value(row), row.bounds?.[figure]);
  return countColumn(name, value, { optional: true, cell, ...options });
}

/** It is only as exact as the two rates that it comes from. */
export function formatErrorRatio({ metrics, bounds }: Figures): string {
  const ratio = errorRatio(metrics);
  if (ratio === null) return unknown;
  return `${bounds.jobsPerSec || bounds.errorsPerSec ? '~' : ''}${formatRate(ratio * 100)}%`;
}

export function errorRatioColumn<Row extends Figures>(drop: number): ValueColumn<Row> {
  return countColumn<Row>('Error ratio', (row) => errorRatio(row.metrics), {
    title: 'ERR%',
    optional: true,
    drop,
    cell: formatErrorRatio,
  });
}

/** Trouble sorts first. */
export function stateColumn<Row>(
  stateOf: (row: Row, fleet: ViewSnapshot) => State,
  seenAt: (row: Row) => number | null,
  options: ColumnOptions<Row> = {},
): ValueColumn<Row> {
  return textColumn<Row>('State', (row, fleet) => stateRank(stateOf(row, fleet)), {
    minWidth: undefined,
    drop: 1,
    cell: (row, fleet) => stateCell(stateOf(row, fleet), fleet.ageOf(seenAt(row))),
    ...options,
  });
}

/** The age of a row's figures. */
export function seenColumn<Row extends { readonly seenAt: number | null }>(drop: number): ValueColumn<Row> {
  return countColumn<Row>('Age of data', (row) => -(row.seenAt ?? Number.MAX_SAFE_INTEGER), {
    title: 'UPDATED',
    drop,
    cell: (row, fleet) => muted(formatAge(fleet.ageOf(row.seenAt))),
  });
}
