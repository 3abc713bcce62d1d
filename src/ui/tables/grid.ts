import { type Column, cellOf, type ValueColumn } from '../../columns/column.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { unknown } from '../../text/format.ts';
import { muted, type Style, type StyledText, strong, textOf } from '../../text/styled.ts';
import { cellWidth } from '../terminal/cells.ts';
import { sparkline } from '../text/graph.ts';
import { append, clipName, type Line, pad, restyle, spaces } from '../text/line.ts';
import { gapBefore, type Placed, placeColumns } from './place-columns.ts';
import type { Order } from './sort-rows.ts';

/** How one row is highlighted. */
export type RowLook = {
  /** The cursor and the mark. */
  readonly gutter: Line;
  /** Of its first cell. */
  readonly style: Style | null;
  readonly isStale: boolean;
};

const gutterWidth = 2;
const headingLook: RowLook = { gutter: [spaces(gutterWidth)], style: null, isStale: false };
const unknownCell = muted(unknown);

/** Lays rows out in columns. Columns only widen or appear, so that the table does not jump as figures change. */
export class Grid<Row> {
  /** The columns in use, without the trends. */
  valueColumns: readonly ValueColumn<Row>[] = [];
  #columns: readonly Column<Row>[] = [];
  /** The optional columns that no row has had a value for. */
  readonly #empty: Set<Column<Row>>;
  /** The columns that have shown more than a dash. */
  readonly #known = new Set<Column<Row>>();
  readonly #widths = new Map<Column<Row>, number>();
  #rows: readonly Row[] = [];
  #cells = new Map<Column<Row>, StyledText[]>();
  #layout: { readonly key: string; readonly placed: readonly Placed<Row>[]; readonly heading: Line } | null = null;

  constructor(private readonly declared: readonly Column<Row>[]) {
    this.#empty = new Set(declared.filter((column) => column.kind !== 'trend' && column.optional));
    this.#chooseColumns();
  }

  /** Adds the optional columns that these rows have a value for. */
  addOptionalColumns(rows: readonly Row[], fleet: ViewSnapshot): void {
    for (const column of this.#empty) {
      if (column.kind === 'trend' || !rows.some((row) => column.value(row, fleet) !== null)) continue;
      this.#empty.delete(column);
      this.#chooseColumns();
    }
  }

  /** Takes the rows in view, and widens the columns that they need wider. */
  fit(rows: readonly Row[], fleet: ViewSnapshot, order: Order<Row>, width: number): void {
    this.#rows = rows;
    this.#cells = new Map(this.valueColumns.map((column) => [column, this.#measuredCells(column, rows, fleet)]));
    const key = `${width} ${order.column.name} ${order.reversed} ${fleet.periodLabel}`;
    if (this.#layout?.key !== key) this.#layout = { key, ...this.#layOut(fleet, order, width) };
  }

  /** The heading, and then a line for each row in view. */
  draw(lookOf: (row: Row) => RowLook, fleet: ViewSnapshot): Line[] {
    const { placed = [], heading = [] } = this.#layout ?? {};
    const lines = this.#rows.map((row, index) =>
      setInColumns(placed, lookOf(row), ({ column, width }) => {
        if (column.kind === 'trend')
          return sparkline(fleet.trend(column.subject, column.keyOf(row), column.name, width), column.name);
        const cell = this.#cells.get(column)?.[index] ?? '';
        return column.isName && typeof cell === 'string' ? clipName(cell, width) : cell;
      }),
    );
    return [heading, ...lines];
  }

  /** A trend goes with the column before it. */
  #chooseColumns(): void {
    let isOffered = true;
    const empty = [...this.#empty].flatMap((column) => (column.kind === 'trend' ? [] : column.name));
    this.#columns = this.declared.filter((column) => {
      if (column.kind !== 'trend') isOffered = !empty.includes(column.follows ?? column.name);
      return isOffered;
    });
    this.valueColumns = this.#columns.filter((column) => column.kind !== 'trend');
    this.#layout = null;
  }

  #measuredCells(column: ValueColumn<Row>, rows: readonly Row[], fleet: ViewSnapshot): StyledText[] {
    const widthBefore = this.#widths.get(column);
    let width = widthBefore ?? column.title.length + 1;
    let isKnown = false;
    const cells = rows.map((row) => {
      const cell = cellOf(column, row, fleet);
      const text = textOf(cell);
      width = Math.max(width, cellWidth(text) + Number(column.kind === 'number'));
      isKnown ||= text !== unknown;
      return cell === unknown ? unknownCell : cell;
    });
    if (width !== widthBefore || (isKnown && !this.#known.has(column))) {
      this.#widths.set(column, width);
      if (isKnown) this.#known.add(column);
      this.#layout = null;
    }
    return cells;
  }

  #layOut(fleet: ViewSnapshot, order: Order<Row>, width: number): { placed: Placed<Row>[]; heading: Line } {
    const placed = placeColumns(
      this.#columns,
      (column) => this.#widths.get(column) ?? 0,
      width - gutterWidth,
      order.column,
      (column) => column.kind === 'number' && !this.#known.has(column),
    );
    const heading = setInColumns(placed, headingLook, ({ column }) => {
      if (column.kind === 'trend') return muted(`last ${fleet.periodLabel}`);
      if (column !== order.column) return muted(column.title);
      return strong(column.title + ((column.kind === 'number') === order.reversed ? '▲' : '▼'));
    });
    return { placed, heading };
  }
}

function setInColumns<Row>(
  placed: readonly Placed<Row>[],
  look: RowLook,
  cellAt: (one: Placed<Row>) => StyledText,
): Line {
  const line = look.gutter.slice();
  placed.forEach((one, at) => {
    const cell = look.isStale ? muted(textOf(cellAt(one))) : cellAt(one);
    const padded = pad([cell], one.width, one.column.kind === 'number' ? 'right' : 'left');
    append(line, spaces(gapBefore(placed, at)));
    for (const piece of at === 0 && look.style ? restyle(padded, look.style) : padded) append(line, piece);
  });
  return line;
}
