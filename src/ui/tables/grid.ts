import { unknown } from '../../text/format.ts';
import type { ViewSnapshot } from '../moment.ts';
import { cellWidth } from '../terminal/cells.ts';
import { append, clipName, type Line, muted, pad, restyle, type Span, spaces, strong, textOf } from '../text/line.ts';
import type { Style } from '../text/theme.ts';
import { type Column, gapBefore, type Placed, placeColumns, type ValueColumn } from './column.ts';
import type { Order } from './row-list.ts';

/** What sets one row apart. */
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

/** Sets rows in columns. Columns only widen, and optional ones only appear, so it holds still as figures change. */
export class Grid<Row> {
  /** The columns on offer that are no trends. */
  valueColumns: readonly ValueColumn<Row>[] = [];
  #columns: readonly Column<Row>[] = [];
  /** The optional columns that no row has had a value for. */
  readonly #empty: Set<Column<Row>>;
  /** The columns that have shown more than a dash. */
  readonly #known = new Set<Column<Row>>();
  readonly #widths = new Map<Column<Row>, number>();
  #layout: { readonly key: string; readonly placed: readonly Placed<Row>[]; readonly heading: Line } | null = null;

  constructor(private readonly declared: readonly Column<Row>[]) {
    this.#empty = new Set(declared.filter((column) => column.kind !== 'trend' && column.optional));
    this.#offerColumns();
  }

  /** Offers the optional columns that these rows have a value for. */
  notice(rows: readonly Row[], moment: ViewSnapshot): void {
    for (const column of this.#empty) {
      if (column.kind === 'trend' || !rows.some((row) => column.value(row, moment) !== null)) continue;
      this.#empty.delete(column);
      this.#offerColumns();
    }
  }

  /** The heading, and then a line for each row. */
  draw(
    rows: readonly Row[],
    lookOf: (row: Row) => RowLook,
    moment: ViewSnapshot,
    order: Order<Row>,
    width: number,
  ): Line[] {
    const cells = new Map<Column<Row>, Span[]>();
    for (const column of this.valueColumns) cells.set(column, this.#measuredCells(column, rows, moment));
    const key = `${width} ${order.column.name} ${order.reversed} ${moment.spanLabel}`;
    if (this.#layout?.key !== key) this.#layout = { key, ...this.#layOut(moment, order, width) };
    const { placed, heading } = this.#layout;
    const lines = rows.map((row, index) =>
      setInColumns(placed, lookOf(row), ({ column, width: room }) => {
        if (column.kind === 'trend') return column.draw(row, moment, room);
        const cell = cells.get(column)?.[index] ?? '';
        return column.isName && typeof cell === 'string' ? clipName(cell, room) : cell;
      }),
    );
    return [heading, ...lines];
  }

  /** A trend goes with the column before it. */
  #offerColumns(): void {
    let isOffered = true;
    this.#columns = this.declared.filter((column) => {
      if (column.kind !== 'trend') isOffered = !this.#empty.has(column);
      return isOffered;
    });
    this.valueColumns = this.#columns.filter((column) => column.kind !== 'trend');
    this.#layout = null;
  }

  #measuredCells(column: ValueColumn<Row>, rows: readonly Row[], moment: ViewSnapshot): Span[] {
    const widthBefore = this.#widths.get(column);
    let width = widthBefore ?? column.title.length + 1;
    let isKnown = false;
    const cells = rows.map((row) => {
      const cell = column.cell?.(row, moment) ?? String(column.value(row, moment) ?? unknown);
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

  #layOut(moment: ViewSnapshot, order: Order<Row>, width: number): { placed: Placed<Row>[]; heading: Line } {
    const placed = placeColumns(
      this.#columns,
      (column) => this.#widths.get(column) ?? 0,
      width - gutterWidth,
      order.column,
      (column) => column.kind === 'number' && !this.#known.has(column),
    );
    const heading = setInColumns(placed, headingLook, ({ column }) => {
      if (column.kind === 'trend') return muted(`last ${moment.spanLabel}`);
      if (column !== order.column) return muted(column.title);
      return strong(column.title + ((column.kind === 'number') === order.reversed ? '▲' : '▼'));
    });
    return { placed, heading };
  }
}

function setInColumns<Row>(placed: readonly Placed<Row>[], look: RowLook, cellOf: (one: Placed<Row>) => Span): Line {
  const line = look.gutter.slice();
  placed.forEach((one, at) => {
    const cell = look.isStale ? muted(textOf(cellOf(one))) : cellOf(one);
    const padded = pad([cell], one.width, one.column.kind === 'number' ? 'right' : 'left');
    append(line, spaces(gapBefore(placed, at)));
    for (const span of at === 0 && look.style ? restyle(padded, look.style) : padded) append(line, span);
  });
  return line;
}
