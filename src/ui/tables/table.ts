import type { Column } from '../../columns/column.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import type { Handlers } from '../keys.ts';
import type { Line } from '../text/line.ts';
import type { LogScope, Page, ViewInput } from '../view.ts';

/** The definition of one table. `TablePage` supplies what all tables share. */
export type Table<Row> = {
  readonly title: string;
  /** It is sorted by the one named `sortedBy` until the user chooses. */
  readonly columns: readonly Column<Row>[];
  readonly sortedBy: string;
  /** For rows that are read apart from the fleet: starts a read if one is due. */
  update?(input: ViewInput): void;
  close?(): void;
  rows(fleet: ViewSnapshot): readonly Row[];
  /** The cursor and the marks follow it. */
  id(row: Row): string;
  /** Orders rows that are equal in the sorted column. Their ids break any tie that is left. */
  tieBreak?(a: Row, b: Row): number;
  /** The texts that the filter looks at. */
  texts(row: Row, fleet: ViewSnapshot): readonly (string | null)[];
  /** Why there are no rows. */
  empty(fleet: ViewSnapshot): string;
  /** Its rows are not stored, so at an earlier time there is no count of them. */
  readonly isOnlyLive?: boolean;
  isStale?(row: Row, fleet: ViewSnapshot): boolean;
  /** It has the whole screen, with no charts and no log pane. */
  readonly isAlone?: true;
  /** New rows arrive on top, and the cursor stays there until it is moved. */
  readonly isFeed?: true;
  /** What Enter leads to, and its word in the hints. */
  readonly open?: { readonly hint: string; page(row: Row): Page };
  details?(row: Row): Page;
  /** The row for the side pane, from what is known already. Without it the pane lists the row's columns. */
  describe?(row: Row, fleet: ViewSnapshot, width: number): readonly Line[];
  logScope?(row: Row, fleet: ViewSnapshot): LogScope | null;
  /** The writes on offer for the marked rows, or else for the one at the cursor. `filtered` is null without a filter. */
  actions?(
    rows: readonly Row[],
    list: { readonly hasMarks: boolean; readonly filtered: readonly Row[] | null },
  ): Handlers;
  /** Its actions take one row at a time. */
  readonly hasNoMarks?: boolean;
  /** Its other keys. `row` is the one at the cursor. */
  handlers?(fleet: ViewSnapshot, row: Row | undefined): Handlers;
  corner?(fleet: ViewSnapshot, width: number): Line;
  note?(fleet: ViewSnapshot, row: Row | undefined): Line;
};
