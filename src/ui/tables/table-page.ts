import { cellOf, type ValueColumn } from '../../columns/column.ts';
import { formatCount } from '../../text/format.ts';
import { muted, styled } from '../../text/styled.ts';
import { Menu } from '../dialogs/menu.ts';
import { type Handlers, moveHandlers } from '../keys.ts';
import { Scroller } from '../scroller.ts';
import { entries, paragraph } from '../text/blocks.ts';
import { Field } from '../text/field.ts';
import { joinLines, type Size } from '../text/line.ts';
import type { Area, Content, LogScope, Page, Screen, ViewInput } from '../view.ts';
import { Grid, type RowLook } from './grid.ts';
import { RowList } from './row-list.ts';
import type { Order } from './sort-rows.ts';
import type { Table } from './table.ts';

/** Any table on the screen: it draws the rows in view, and takes the keys that all tables share. */
export class TablePage<Row> implements Page {
  readonly #list: RowList<Row>;
  readonly #scroller = new Scroller<Row>();
  readonly #grid: Grid<Row>;
  #input!: ViewInput;
  #area: Area = { width: 1, height: 1, isFocused: true, isAlone: true };

  constructor(
    private readonly screen: Screen,
    private readonly table: Table<Row>,
  ) {
    this.#list = new RowList(table);
    this.#grid = new Grid(table.columns);
  }

  update(input: ViewInput): void {
    this.#input = input;
    this.table.update?.(input);
    const all = this.table.rows(input.fleet);
    if (all !== this.#list.all) this.#grid.addOptionalColumns(all, input.fleet);
    this.#list.update(all, this.#order(), input.fleet);
  }

  fit(area: Area): void {
    this.#area = area;
    this.#scroller.fit(this.#list.rows, this.#pageRows(), this.#list.cursor);
    this.#grid.fit(this.#scroller.visible, this.#input.fleet, this.#order(), area.width);
  }

  draw(): Content {
    const { table } = this;
    const { fleet } = this.#input;
    const { width, height } = this.#area;
    const { all, rows, cursor, marks, filterText, problem } = this.#list;
    const count = filterText ? `${formatCount(rows.length)} of ${formatCount(all.length)}` : formatCount(all.length);
    const whyNone = (): string => (all.length > 0 ? 'No row matches the filter. Esc clears it.' : table.empty(fleet));
    return {
      title: [
        styled('title', table.title),
        muted(table.isOnlyLive && fleet.isPast ? '' : ` (${count})`),
        styled('warning', filterText && `  /${filterText}/`),
      ],
      corner: table.corner?.(fleet, width),
      lines:
        rows.length > 0
          ? this.#grid.draw((row) => this.#lookOf(row), fleet).slice(-height)
          : paragraph(whyNone(), width, 'muted').slice(0, height),
      note: problem ? [styled('bad', problem)] : table.note?.(fleet, this.#list.current),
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
    const { screen, table } = this;
    const list = this.#list;
    const { current: row, chosen } = list;
    const { open, details } = table;
    return {
      ...moveHandlers((by) => list.move(by), this.#pageRows()),
      filter: () => this.#askFilter(),
      sort: () => this.#askSort(),
      sortBy: (key) => this.#sortBy(this.#grid.valueColumns.find((column) => column.sortKey === key)),
      ...table.handlers?.(this.#input.fleet, row),
      ...(chosen.length > 0 &&
        table.actions?.(chosen, { hasMarks: list.marks.size > 0, filtered: list.filterText ? list.rows : null })),
      ...(row !== undefined && {
        open: open && { hint: open.hint, run: () => screen.open(open.page(row)) },
        ...(details && {
          details: { hint: open?.hint === 'details' ? '' : 'details', run: () => screen.open(details(row)) },
        }),
        mark: table.actions && !table.hasNoMarks && (() => list.toggleMark()),
      }),
      ...(list.marks.size > 0 && { back: { hint: 'unmark', run: () => this.unmark() } }),
      ...((list.filterText || list.problem) && { back: { hint: 'clear filter', run: () => this.#filter('') } }),
    };
  }

  close(): void {
    this.table.close?.();
  }

  get wantedRows(): number | undefined {
    return this.table.isAlone ? undefined : this.#list.all.length + 1;
  }

  logScope(): LogScope | null {
    const row = this.#list.current;
    return row === undefined ? null : (this.table.logScope?.(row, this.#input.fleet) ?? null);
  }

  unmark(): void {
    this.#list.marks.clear();
  }

  moveTo(id: string): boolean {
    this.unmark();
    this.#filter('');
    return this.#list.moveTo(id);
  }

  describeRow({ width, height }: Size): Content {
    const { fleet } = this.#input;
    const row = this.#list.current;
    const title = [styled('strong', 'Details')];
    if (row === undefined) return { title, lines: [] };
    const lines =
      this.table.describe?.(row, fleet, width) ??
      entries(
        this.#grid.valueColumns.map((column) => [column.name, cellOf(column, row, fleet)]),
        width,
        0,
      );
    const hasMore = lines.length > height && this.table.details;
    return { title, lines: lines.slice(0, height), status: hasMore ? [muted('d shows all')] : [] };
  }

  /** With one row of room, the heading gives way. */
  #pageRows(): number {
    return Math.max(1, this.#area.height - 1);
  }

  #order(): Order<Row> {
    const columns = this.#grid.valueColumns;
    const { sort } = this.#input;
    const chosen = columns.find((column) => column.name === sort?.name);
    const column = chosen ?? (columns.find(({ name }) => name === this.table.sortedBy) as ValueColumn<Row>);
    return { column, reversed: Boolean(chosen && sort?.reversed) };
  }

  #sortBy(column: ValueColumn<Row> | undefined): void {
    const order = this.#order();
    if (column) this.screen.sortBy({ name: column.name, reversed: column === order.column && !order.reversed });
    else this.screen.say('This table has no such column. Press s for those that it has.', 'warning');
  }

  #askSort(): void {
    const columns = this.#grid.valueColumns;
    const choices = columns.map((column) => ({
      label: column.name,
      key: column.sortKey,
      run: () => this.#sortBy(column),
    }));
    this.screen.showDialog(new Menu(this.screen, 'Sort by', choices, columns.indexOf(this.#order().column)));
  }

  #filter(text: string): void {
    this.#list.filter(text, this.#input.fleet);
  }

  #askFilter(): void {
    const before = this.#list.filterText;
    this.screen.ask({
      label: '/',
      field: new Field(before, (text) => this.#filter(text)),
      help: 'a regex; a leading ! inverts it',
      problem: () => this.#list.problem,
      cancel: () => this.#filter(before),
    });
  }

  #lookOf(row: Row): RowLook {
    const isCurrent = row === this.#list.current;
    const isMarked = this.#list.marks.has(this.table.id(row));
    const currentStyle = this.#area.isFocused ? 'selected' : 'strong';
    return {
      gutter: [isCurrent ? styled('title', '>') : ' ', isMarked ? styled('warning', '*') : ' '],
      style: isCurrent ? currentStyle : isMarked ? 'warning' : null,
      isStale: this.table.isStale?.(row, this.#input.fleet) ?? false,
    };
  }
}
