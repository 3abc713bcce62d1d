import { formatCount, unknown } from '../../text/format.ts';
import type { Controller } from '../controller.ts';
import { paragraph } from '../details/layout.ts';
import { Menu } from '../dialogs/menu.ts';
import { type Handlers, moveHandlers } from '../keys.ts';
import type { Content, LogScope, Page } from '../panes/pane.ts';
import { Scroller } from '../panes/scroller.ts';
import { Field } from '../text/field.ts';
import {
  clipName,
  joinLines,
  type Line,
  lineWidth,
  muted,
  pad,
  plainText,
  restyle,
  type Size,
  type Span,
  spaces,
  strong,
  styled,
} from '../text/line.ts';
import { type Column, gapBefore, type Placed, placeColumns, type ValueColumn } from './column.ts';
import { type Order, RowList } from './row-list.ts';
import type { Table } from './table.ts';

/** For the cursor and the mark. */
const gutter = 2;

/** Any table on the screen: it draws the rows in view, and takes the keys that all tables share. */
export class TablePage<Row> implements Page {
  readonly #list: RowList<Row>;
  readonly #scroller = new Scroller();
  /** Columns only widen, and optional ones only appear, so the table holds still as figures change. */
  readonly #widths = new Map<Column<Row>, number>();
  readonly #filled = new Set<Column<Row>>();
  /** The columns that have shown more than a dash. */
  readonly #known = new Set<Column<Row>>();
  #height = 1;

  constructor(
    private readonly ui: Controller,
    private readonly table: Table<Row>,
  ) {
    this.#list = new RowList(table);
  }

  wantedRows(): number {
    return this.#current().all.length + 1;
  }

  logScope(): LogScope | null {
    const row = this.#current().current;
    return row === undefined ? null : (this.table.logScope?.(row) ?? null);
  }

  unmark(): void {
    this.#list.marks.clear();
  }

  draw({ width, height }: Size): Content {
    const { all, rows, cursor, marks, filterText, problem } = this.#current();
    const count = filterText ? `${formatCount(rows.length)} of ${formatCount(all.length)}` : formatCount(all.length);
    const nothing = all.length > 0 ? 'No row matches the filter. Esc clears it.' : this.table.empty(this.ui.moment);
    return {
      title: [
        styled('title', this.table.title),
        muted(` (${count})`),
        styled('warning', filterText && `  /${filterText}/`),
      ],
      corner: this.table.corner?.(),
      lines: rows.length > 0 ? this.#grid(width, height) : paragraph(nothing, width, 'muted').slice(0, height),
      note: problem ? [styled('bad', problem)] : this.table.note?.(),
      status: joinLines(
        [
          marks.size > 0 ? [styled('warning', `${formatCount(marks.size)} marked`)] : [],
          rows.length > 0 ? [muted(`${formatCount(cursor + 1)}/${formatCount(rows.length)}`)] : [],
        ],
        '  ',
      ),
    };
  }

  handlers(): Handlers {
    const { ui, table } = this;
    const list = this.#current();
    const { current: row, chosen } = list;
    const { open, details } = table;
    return {
      ...moveHandlers((by) => list.move(by), this.#height),
      ...table.handlers?.(),
      ...(chosen.length > 0 && table.actions?.(chosen)),
      ...(row !== undefined && {
        open: open && { hint: open.hint, run: () => ui.push(open.page(row)) },
        details: details && { hint: open?.hint === 'details' ? '' : 'details', run: () => ui.push(details(row)) },
        mark: table.actions && !table.hasNoMarks && (() => list.toggleMark()),
      }),
      ...(list.marks.size > 0 && { back: { hint: 'unmark', run: () => this.unmark() } }),
      ...((list.filterText || list.problem) && { back: { hint: 'clear filter', run: () => list.filter('') } }),
      filter: () => this.#askFilter(),
      sort: () => this.#askSort(),
      sortBy: (key) => this.#sortBy(this.#valueColumns().find((column) => column.sortKey === key)),
    };
  }

  #current(): RowList<Row> {
    const { moment } = this.ui;
    const all = this.table.rows(moment);
    if (all !== this.#list.all) {
      for (const column of this.table.columns) {
        if (column.kind === 'trend' || !column.optional || this.#filled.has(column)) continue;
        if (all.some((row) => column.value(row, moment) !== null)) this.#filled.add(column);
      }
    }
    this.#list.update(all, this.#order(), moment);
    return this.#list;
  }

  /** A trend goes with the column before it. */
  #columns(): Column<Row>[] {
    let isShown = true;
    return this.table.columns.filter((column) => {
      if (column.kind !== 'trend') isShown = !column.optional || this.#filled.has(column);
      return isShown;
    });
  }

  #valueColumns(): ValueColumn<Row>[] {
    return this.#columns().filter((column) => column.kind !== 'trend');
  }

  #order(): Order<Row> {
    const columns = this.#valueColumns();
    const { sort } = this.ui;
    const chosen = columns.find((column) => column.name === sort?.name);
    const column = chosen ?? (columns.find(({ name }) => name === this.table.sortedBy) as ValueColumn<Row>);
    return { column, reversed: Boolean(chosen && sort?.reversed) };
  }

  #sortBy(column: ValueColumn<Row> | undefined): void {
    if (!column) return;
    const order = this.#order();
    this.ui.sort = { name: column.name, reversed: column === order.column && !order.reversed };
  }

  #askSort(): void {
    const columns = this.#valueColumns();
    const choices = columns.map((column) => ({
      label: column.name,
      key: column.sortKey,
      run: () => this.#sortBy(column),
    }));
    this.ui.dialog = new Menu(this.ui, 'Sort by', choices, columns.indexOf(this.#order().column));
  }

  #askFilter(): void {
    const list = this.#list;
    const before = list.filterText;
    this.ui.prompt = {
      label: '/',
      field: new Field(before, (text) => list.filter(text)),
      help: 'a regex; a leading ! inverts it',
      problem: () => list.problem,
      cancel: () => list.filter(before),
    };
  }

  #cell(column: ValueColumn<Row>, row: Row): Span {
    const { moment } = this.ui;
    const cell = column.cell?.(row, moment) ?? String(column.value(row, moment) ?? unknown);
    return cell === unknown ? muted(unknown) : cell;
  }

  #grid(width: number, height: number): Line[] {
    const hasHeading = height > 1;
    this.#height = height - Number(hasHeading);
    const rows = this.#scroller.window(this.#list.rows, this.#height, this.#list.cursor);
    const cells = new Map<Column<Row>, Span[]>();
    for (const column of this.#valueColumns()) {
      const spans = rows.map((row) => this.#cell(column, row));
      const widths = spans.map((span) => lineWidth([span]) + Number(column.kind === 'number'));
      cells.set(column, spans);
      if (spans.some((span) => plainText([span]) !== unknown)) this.#known.add(column);
      this.#widths.set(column, Math.max(this.#widths.get(column) ?? column.title.length + 1, ...widths));
    }
    const order = this.#order();
    const placed = placeColumns(
      this.#columns(),
      (column) => this.#widths.get(column) ?? 0,
      width - gutter,
      order.column,
      (column) => column.kind === 'number' && !this.#known.has(column),
    );
    const lines = rows.map((row, index) =>
      this.#row(row, placed, ({ column, width: room }) => {
        if (column.kind === 'trend') return column.draw(row, this.ui.moment, room);
        const cell = cells.get(column)?.[index] ?? '';
        return [column.isName && typeof cell === 'string' ? clipName(cell, room) : cell];
      }),
    );
    return hasHeading ? [this.#heading(placed, order), ...lines] : lines;
  }

  #heading(placed: readonly Placed<Row>[], order: Order<Row>): Line {
    const titleOf = ({ column }: Placed<Row>): Line => {
      if (column.kind === 'trend') return [muted(`last ${this.ui.moment.spanLabel}`)];
      if (column !== order.column) return [muted(column.title)];
      return [strong(column.title + ((column.kind === 'number') === order.reversed ? '▲' : '▼'))];
    };
    return [spaces(gutter), ...setInColumns(placed, titleOf).flat()];
  }

  #row(row: Row, placed: readonly Placed<Row>[], cellOf: (one: Placed<Row>) => Line): Line {
    const isCurrent = row === this.#list.current;
    const isMarked = this.#list.marks.has(this.table.id(row));
    const isStale = this.table.isStale?.(row);
    const cells = setInColumns(placed, cellOf).map((cell, at) => {
      if (at === 0 && isCurrent) return restyle(cell, this.ui.focus === 'page' ? 'selected' : 'strong');
      if (at === 0 && isMarked) return restyle(cell, 'warning');
      return isStale ? restyle(cell, 'muted') : cell;
    });
    return [styled('title', isCurrent ? '>' : ' '), styled('warning', isMarked ? '*' : ' '), ...cells.flat()];
  }
}

function setInColumns<Row>(placed: readonly Placed<Row>[], cellOf: (one: Placed<Row>) => Line): Line[] {
  return placed.map((one, at) => [
    spaces(gapBefore(placed, at)),
    ...pad(cellOf(one), one.width, one.column.kind === 'number' ? 'right' : 'left'),
  ]);
}
