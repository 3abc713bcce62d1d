import { compareText } from '../../collections.ts';
import { guardedFilter, Pattern, PatternError } from '../../text/pattern.ts';
import type { ViewSnapshot } from '../moment.ts';
import { clamp } from '../panes/pane.ts';
import type { ValueColumn } from './column.ts';
import type { Table } from './table.ts';

export type Order<Row> = { readonly column: ValueColumn<Row>; readonly reversed: boolean };

type Filter = { readonly text: string; readonly pattern: Pattern; readonly inverted: boolean };

/** A table's rows, filtered and sorted, with a cursor and marks that follow their rows by id. */
export class RowList<Row> {
  all: readonly Row[] = [];
  rows: readonly Row[] = [];
  cursor = 0;
  readonly marks = new Set<string>();
  /** Why the filter last typed is not in force. */
  problem: string | null = null;

  #filter: Filter | null = null;
  #matched: readonly Row[] = [];
  #order: Order<Row> | null = null;
  #cursorId: string | null = null;
  /** The places of the unsorted rows, in the order last shown. */
  #ranking: number[] = [];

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

  /** Does nothing unless the rows, the filter or the order have changed. */
  update(all: readonly Row[], order: Order<Row>, moment: ViewSnapshot): void {
    if (all === this.all && order.column === this.#order?.column && order.reversed === this.#order.reversed) return;
    this.#order = order;
    if (all !== this.all) this.#take(all);
    this.rows = this.#sorted(this.#matched, order, moment);
    const found = this.rows.findIndex((row) => this.table.id(row) === this.#cursorId);
    this.#place(found >= 0 ? found : this.cursor);
  }

  #take(all: readonly Row[]): void {
    this.all = all;
    if (this.marks.size > 0) {
      const present = new Set(all.map((row) => this.table.id(row)));
      for (const id of this.marks) if (!present.has(id)) this.marks.delete(id);
    }
    const matching = this.#matching(this.#filter);
    if (!matching) this.#filter = null;
    this.#matched = matching ?? all;
  }

  /** A regex that is half typed, or runs away, leaves the last good one in force. */
  filter(text: string): void {
    const source = text.replace(/^!/, '');
    try {
      const filter = source === '' ? null : { text, pattern: new Pattern(source), inverted: source !== text };
      const matching = this.#matching(filter);
      if (!matching) return;
      this.#matched = matching;
      this.#filter = filter;
      this.#order = null;
      this.problem = null;
    } catch (error) {
      this.#report(error);
    }
  }

  move(by: number): void {
    this.#place(this.cursor + by);
  }

  toggleMark(): void {
    if (this.current === undefined) return;
    const id = this.table.id(this.current);
    if (!this.marks.delete(id)) this.marks.add(id);
  }

  #place(index: number): void {
    this.cursor = clamp(index, 0, this.rows.length - 1);
    if (this.current === undefined) return;
    this.#cursorId = this.table.isFeed && this.cursor === 0 ? null : this.table.id(this.current);
  }

  /** Null when the regex ran away. */
  #matching(filter: Filter | null): readonly Row[] | null {
    if (!filter) return this.all;
    const isShown = (row: Row): boolean =>
      this.table.texts(row).some((text) => text !== null && filter.pattern.test(text)) !== filter.inverted;
    try {
      return guardedFilter(this.all, isShown);
    } catch (error) {
      this.#report(error);
      return null;
    }
  }

  #report(error: unknown): void {
    if (!(error instanceof PatternError)) throw error;
    this.problem = error.message;
  }

  #sorted(rows: readonly Row[], { column, reversed }: Order<Row>, moment: ViewSnapshot): Row[] {
    const direction = (column.kind === 'number') === reversed ? 1 : -1;
    const { tieBreak, id } = this.table;
    const breakTie = (a: Row, b: Row): number => tieBreak?.(a, b) || compareText(id(a), id(b));
    const values = rows.map((row) => column.value(row, moment));
    // The last order is mostly still right, and then sorting is a single pass.
    if (this.#ranking.length !== rows.length) this.#ranking = rows.map((_, at) => at);
    this.#ranking.sort((a, b) => {
      const first = values[a] ?? null;
      const second = values[b] ?? null;
      if (first === second) return breakTie(rows[a] as Row, rows[b] as Row);
      if (first === null || second === null) return first === null ? 1 : -1;
      return first < second ? -direction : direction;
    });
    return this.#ranking.map((at) => rows[at] as Row);
  }
}
