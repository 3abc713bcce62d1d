import type { Subject, TrendName } from '../fleet/history.ts';
import { formatCount, unknown } from '../text/format.ts';
import type { StyledText } from '../text/styled.ts';
import type { ViewSnapshot } from './view-snapshot.ts';

/** A column of a table, on the screen and in text output alike. */
export type ValueColumn<Row> = {
  /** `number` is right-aligned and sorts highest first. `text` may be cut, down to `minWidth`. */
  readonly kind: 'number' | 'text';
  /** Its name in the sort menu. The sort carries over to other tables that have a column of this name. */
  readonly name: string;
  readonly title: string;
  readonly sortKey?: string;
  /** As the screen narrows, the highest goes first. A column with none stays to the last. */
  readonly drop?: number;
  readonly minWidth?: number;
  /** It is cut in the middle rather than at the end. */
  readonly isName?: true;
  /** Left off the screen while no row has a value for it. */
  readonly optional?: boolean;
  /** Left off the screen while the column of this name is. */
  readonly follows?: string;
  /** What it sorts by. Unknown comes last either way. */
  value(row: Row, fleet: ViewSnapshot): number | string | null;
  /** What it shows. The value itself, unless given. */
  cell?(row: Row, fleet: ViewSnapshot): StyledText;
  /** What text output prints, where scripts need something plainer than the cell. */
  plain?(row: Row): string;
};

/** A graph of the column before it, as wide as there is room for. Only the screen draws it. */
export type TrendColumn<Row> = {
  readonly kind: 'trend';
  readonly subject: Subject;
  readonly name: TrendName;
  readonly drop: number;
  keyOf(row: Row): string;
};

export type Column<Row> = ValueColumn<Row> | TrendColumn<Row>;

export type ColumnOptions<Row> = Partial<ValueColumn<Row>>;

export function cellOf<Row>(column: ValueColumn<Row>, row: Row, fleet: ViewSnapshot): StyledText {
  return column.cell?.(row, fleet) ?? String(column.value(row, fleet) ?? unknown);
}

export function countColumn<Row>(
  name: string,
  value: (row: Row) => number | null,
  options: ColumnOptions<Row> = {},
): ValueColumn<Row> {
  return { kind: 'number', name, title: name.toUpperCase(), value, cell: (row) => formatCount(value(row)), ...options };
}

export function textColumn<Row>(
  name: string,
  value: ValueColumn<Row>['value'],
  options: ColumnOptions<Row> = {},
): ValueColumn<Row> {
  return { kind: 'text', name, title: name.toUpperCase(), minWidth: 12, value, ...options };
}

export function nameColumn<Row>(
  name: string,
  value: ValueColumn<Row>['value'],
  options: ColumnOptions<Row> = {},
): ValueColumn<Row> {
  return textColumn(name, value, { isName: true, minWidth: 18, ...options });
}

export function trendColumn<Row>(
  subject: Subject,
  keyOf: (row: Row) => string,
  name: TrendName,
  drop: number,
): TrendColumn<Row> {
  return { kind: 'trend', subject, keyOf, name, drop };
}
