import type { ValueColumn } from '../../columns/column.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { bisect } from '../../logs/bisect.ts';

export type Order<Row> = { readonly column: ValueColumn<Row>; readonly reversed: boolean };

/**
 * A stable sort, with unknown values last either way. It sorts numbers natively and then looks each row's place up,
 * which on a large fleet is several times quicker than a comparator.
 */
export function sortRows<Row>(rows: readonly Row[], { column, reversed }: Order<Row>, fleet: ViewSnapshot): Row[] {
  const direction = (column.kind === 'number') === reversed ? 1 : -1;
  return inOrderOf(sortKeys(rows, column, fleet, direction), rows);
}

/** A text counts as its rank among the texts. */
function sortKeys<Row>(
  rows: readonly Row[],
  column: ValueColumn<Row>,
  fleet: ViewSnapshot,
  direction: number,
): Float64Array {
  const values: ReturnType<ValueColumn<Row>['value']>[] = [];
  const textRanks = new Map<string, number>();
  for (const row of rows) {
    const value = column.value(row, fleet);
    values.push(value);
    if (typeof value === 'string') textRanks.set(value, 0);
  }
  let rank = 0;
  for (const text of [...textRanks.keys()].sort()) textRanks.set(text, rank++);
  const keys = new Float64Array(rows.length);
  for (let at = 0; at < values.length; at++) {
    const value = values[at];
    const number = typeof value === 'string' ? textRanks.get(value) : value;
    keys[at] = Number.isFinite(number) ? direction * (number as number) : Number.POSITIVE_INFINITY;
  }
  return keys;
}

function inOrderOf<Row>(keys: Float64Array, rows: readonly Row[]): Row[] {
  const ascending = keys.toSorted();
  const tiesPlaced = new Uint32Array(rows.length);
  const sorted = rows.slice();
  let key = 0;
  const isBeforeKey = (index: number): boolean => (ascending[index] as number) < key;
  for (let at = 0; at < rows.length; at++) {
    key = keys[at] as number;
    const first = bisect(ascending.length, isBeforeKey);
    sorted[first + (tiesPlaced[first] as number)++] = rows[at] as Row;
  }
  return sorted;
}
