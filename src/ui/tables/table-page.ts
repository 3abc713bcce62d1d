import { formatCount } from '../../text/format.ts';
import type { Controller } from '../controller.ts';
import { paragraph } from '../details/layout.ts';
import { Menu } from '../dialogs/menu.ts';
import { type Handlers, moveHandlers } from '../keys.ts';
import type { Content, LogScope, Page } from '../panes/pane.ts';
import { Scroller } from '../panes/scroller.ts';
import { Field } from '../text/field.ts';
import { joinLines, type Line, muted, type Size, styled } from '../text/line.ts';
import type { ValueColumn } from './column.ts';
import { Grid, type RowLook } from './grid.ts';
import { type Order, RowList } from './row-list.ts';
import type { Table } from './table.ts';

/** Any table on the screen: it draws the rows in view, and takes the keys that all tables share. */
export class TablePage<Row> implements Page {
  readonly #list: RowList<Row>;
  readonly #scroller = new Scroller();
  readonly #grid: Grid<Row>;
  #height = 1;

  constructor(
    private readonly ui: Controller,
    private readonly table: Table<Row>,
  ) {
    this.#list = new RowList(table);
    this.#grid = new Grid(table.columns);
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
      lines: rows.length > 0 ? this.#lines(width, height) : paragraph(nothing, width, 'muted').slice(0, height),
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
      sortBy: (key) => this.#sortBy(this.#grid.valueColumns.find((column) => column.sortKey === key)),
    };
  }

  #current(): RowList<Row> {
    const { moment } = this.ui;
    const all = this.table.rows(moment);
    if (all !== this.#list.all) this.#grid.notice(all, moment);
    this.#list.update(all, this.#order(), moment);
    return this.#list;
  }

  #order(): Order<Row> {
    const columns = this.#grid.valueColumns;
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
    const columns = this.#grid.valueColumns;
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

  #lines(width: number, height: number): Line[] {
    const hasHeading = height > 1;
    this.#height = height - Number(hasHeading);
    const rows = this.#scroller.window(this.#list.rows, this.#height, this.#list.cursor);
    const lines = this.#grid.draw(rows, (row) => this.#lookOf(row), this.ui.moment, this.#order(), width);
    return hasHeading ? lines : lines.slice(1);
  }

  #lookOf(row: Row): RowLook {
    const isCurrent = row === this.#list.current;
    const isMarked = this.#list.marks.has(this.table.id(row));
    const currentStyle = this.ui.focus === 'page' ? 'selected' : 'strong';
    return {
      gutter: [isCurrent ? styled('title', '>') : ' ', isMarked ? styled('warning', '*') : ' '],
      style: isCurrent ? currentStyle : isMarked ? 'warning' : null,
      isStale: this.table.isStale?.(row) ?? false,
    };
  }
}
