import type { Figures } from '../../fleet/aggregate.ts';
import { formatMetric, metricTitles } from '../../fleet/figures.ts';
import type { Subject, TrendName } from '../../fleet/history.ts';
import { type Bounds, errorRatio, type MetricName, type Metrics } from '../../model/metrics.ts';
import { formatCount } from '../../text/format.ts';
import { formatAge, formatErrorRatio, metricLabels } from '../text/figures.ts';
import { sparkline } from '../text/graph.ts';
import { muted, styled } from '../text/line.ts';
import type { TrendColumn, ValueColumn } from './column.ts';

/* Columns that several tables have. */

type Extra<Row> = Partial<ValueColumn<Row>>;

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

export function metricColumn<Row extends Measured>(name: MetricName, extra: Extra<Row> = {}): ValueColumn<Row> {
  const metricsOf = (row: Measured): Partial<Metrics> => ('metrics' in row ? row.metrics : row);
  return {
    kind: 'number',
    name: metricLabels[name],
    title: metricTitles[name],
    sortKey: sortKeys[name],
    value: (row) => metricsOf(row)[name] ?? null,
    cell(row) {
      const text = formatMetric(name, metricsOf(row), row.bounds);
      return name === 'errorsPerSec' && metricsOf(row)[name] ? styled('bad', text) : text;
    },
    ...extra,
  };
}

export function errorRatioColumn<Row extends Figures>(drop: number): ValueColumn<Row> {
  return {
    kind: 'number',
    name: 'Error ratio',
    title: 'ERR%',
    drop,
    value: (row) => errorRatio(row.metrics),
    cell: formatErrorRatio,
  };
}

export function countColumn<Row>(
  name: string,
  value: (row: Row) => number | null,
  extra: Extra<Row> = {},
): ValueColumn<Row> {
  return { kind: 'number', name, title: name.toUpperCase(), value, cell: (row) => formatCount(value(row)), ...extra };
}

export function textColumn<Row>(
  name: string,
  value: ValueColumn<Row>['value'],
  extra: Extra<Row> = {},
): ValueColumn<Row> {
  return { kind: 'text', name, title: name.toUpperCase(), minWidth: 12, value, ...extra };
}

export function nameColumn<Row>(
  name: string,
  value: ValueColumn<Row>['value'],
  extra: Extra<Row> = {},
): ValueColumn<Row> {
  return textColumn(name, value, { isName: true, minWidth: 18, ...extra });
}

export function trendColumn<Row>(
  subject: Subject,
  keyOf: (row: Row) => string,
  name: TrendName,
  drop: number,
): TrendColumn<Row> {
  const style = name === 'errorsPerSec' ? 'bad' : 'accent';
  return {
    kind: 'trend',
    drop,
    draw: (row, moment, width) =>
      sparkline(moment.trend(subject, keyOf(row), name, width), style, name === 'memoryBytes'),
  };
}

/** The age of a row's figures. */
export function seenColumn<Row extends { readonly seenAt: number }>(drop: number): ValueColumn<Row> {
  return {
    kind: 'number',
    name: 'Age of data',
    title: 'SEEN',
    drop,
    value: (row) => -row.seenAt,
    cell: (row, { now }) => muted(formatAge(now - row.seenAt)),
  };
}
