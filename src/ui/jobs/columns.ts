import { type ColumnOptions, countColumn, textColumn, type ValueColumn } from '../../columns/column.ts';
import { formatWhen } from '../../text/format.ts';

export function errorColumn<Row>(errorOf: (row: Row) => string | null): ValueColumn<Row> {
  return textColumn('Error', (row) => errorOf(row)?.split('\n', 1)[0] ?? null, {
    optional: true,
    minWidth: 20,
    drop: 1,
  });
}

export function argumentsColumn<Row>(
  argumentsOf: (row: Row) => string | null,
  options: ColumnOptions<Row>,
): ValueColumn<Row> {
  const value = (row: Row): string | null => argumentsOf(row)?.slice(0, 300).replace(/\s+/g, ' ') ?? null;
  return textColumn('Arguments', value, { optional: true, minWidth: 14, ...options });
}

export function timeColumn<Row>(name: string, timeOf: (row: Row) => number | null, drop: number): ValueColumn<Row> {
  return countColumn(name, timeOf, { drop, cell: (row, { now }) => formatWhen(timeOf(row), now) });
}
