import { compareText } from '../../collections.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { guardedFilter, Pattern, PatternError } from '../../text/pattern.ts';
import { clamp } from '../scroller.ts';
import { type Order, sortRows } from './sort-rows.ts';
import type { Table } from './table.ts';

type Filter = { readonly text: string; readonly pattern: Pattern; readonly inverted: boolean };

/** A table's rows, sorted and filtered, with a cursor and marks that follow their rows by id. */
export class RowList<Row> {
  all: readonly Row[] = [];
  rows: readonly Row[] = [];
  cursor = 0;
  readonly marks = new Set<string>();
  /** Why the filter last typed is not in force. */
  problem: string | null = null;

  #filter: Filter | null = null;
  #order: Order<Row> | null = null;
  /** Every row, in the order that breaks ties. A sort key then only has to compare one column. */
  #tied: readonly Row[] = [];
  #sorted: readonly Row[] = [];
  #cursorId: string | null = null;
  /** Until every source has answered, a cursor that was not moved stays on the first row, whichever came first. */
  #isAtStart = true;

  constructor(private readonly table: Table<Row>) {}

  get filterText(): string {
    return this.#filter?.text ?? '';
  }

  get current(): Row | undefined {
    return this.rows[this.cursor];
  }

  /** What an action applies to. */
  get chosen(): readonly Row[] {
    if (this.marks.size > 0) return this.all.filter((row) => this.marks.has(this.table.id(row)));
    return this.rows.slice(this.cursor, this.cursor + 1);
  }

  /** Does nothing unless the rows or the order have changed. */
  update(all: readonly Row[], order: Order<Row>, fleet: ViewSnapshot): void {
    if (all === this.all && order.column === this.#order?.column && order.reversed === this.#order.reversed) return;
    if (all !== this.all) this.#take(all);
    this.#order = order;
    this.#sorted = sortRows(this.#tied, order, fleet);
    if (!this.#show(this.#filter, fleet)) this.#show(null, fleet);
    if (this.#isAtStart) this.#place(0);
    this.#isAtStart &&= fleet.snapshot.sources.some(({ state, searching }) => state === 'connecting' || searching);
  }

  /** A regex that is half typed, or runs away, leaves the last good one in force. */
  filter(text: string, fleet: ViewSnapshot): void {
    const source = text.replace(/^!/, '');
    try {
      const filter = source === '' ? null : { text, pattern: new Pattern(source), inverted: source !== text };
      if (this.#show(filter, fleet)) this.problem = null;
    } catch (error) {
      this.#report(error);
    }
  }

  move(by: number): void {
    this.#isAtStart = false;
    this.#place(this.cursor + by);
  }

  /** False when no row that is shown has this id. */
  moveTo(id: string): boolean {
    const index = this.rows.findIndex((row) => this.table.id(row) === id);
    if (index >= 0) this.move(index - this.cursor);
    return index >= 0;
  }

  toggleMark(): void {
    if (this.current === undefined) return;
    const id = this.table.id(this.current);
    if (!this.marks.delete(id)) this.marks.add(id);
  }

  readonly #breakTie = (a: Row, b: Row): number =>
    this.table.tieBreak?.(a, b) || compareText(this.table.id(a), this.table.id(b));

  #take(all: readonly Row[]): void {
    const { id } = this.table;
    this.all = all;
    this.#tied = all.toSorted(this.#breakTie);
    if (this.marks.size === 0) return;
    const present = new Set(all.map(id));
    for (const mark of this.marks) if (!present.has(mark)) this.marks.delete(mark);
  }

  /** False when the regex ran away. */
  #show(filter: Filter | null, fleet: ViewSnapshot): boolean {
    const { texts, id } = this.table;
    const before = this.current;
    const matches = (text: string | null): boolean => text !== null && Boolean(filter?.pattern.test(text));
    const isShown = (row: Row): boolean => texts(row, fleet).some(matches) !== filter?.inverted;
    try {
      if (!filter) this.rows = this.#sorted;
      else this.rows = filter.pattern.mayRunAway ? guardedFilter(this.#sorted, isShown) : this.#sorted.filter(isShown);
    } catch (error) {
      this.#report(error);
      return false;
    }
    this.#filter = filter;
    // Unless the rows are new, the cursor's row is the same object, which is far quicker to find than its id.
    const isSameRow = before !== undefined && id(before) === this.#cursorId && this.all.includes(before);
    const found = isSameRow ? this.rows.indexOf(before) : this.rows.findIndex((row) => id(row) === this.#cursorId);
    this.#place(found >= 0 ? found : this.cursor);
    return true;
  }

  #place(index: number): void {
    this.cursor = clamp(index, 0, this.rows.length - 1);
    if (this.current === undefined) return;
    this.#cursorId = this.table.isFeed && this.cursor === 0 ? null : this.table.id(this.current);
  }

  #report(error: unknown): void {
    if (!(error instanceof PatternError)) throw error;
    this.problem = error.message;
  }
}
