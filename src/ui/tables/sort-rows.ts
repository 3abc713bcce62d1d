import { unique } from '../../collections.ts';
import type { ValueColumn } from '../../columns/column.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { bisect } from '../../logs/bisect.ts';

export type Order<Row> = { readonly column: ValueColumn<Row>; readonly reversed: boolean };

/**
 * A stable sort, with unknown values last either way. It sorts numbers natively and then looks each row's place up,
 * which on a large fleet is several times quicker than a comparator.
 */
export function sortRows<Row>(rows: readonly Row[], { column, reversed }: Order<Row>, fleet: ViewSnapshot): Row[] {
  const values = rows.map((row) => column.value(row, fleet));
  const texts = unique(values.filter((value) => typeof value === 'string')).sort();
  const textRanks = new Map(texts.map((text, rank) => [text, rank]));
  const direction = (column.kind === 'number') === reversed ? 1 : -1;
  const keys = new Float64Array(rows.length);
  values.forEach((value, at) => {
    const number = typeof value === 'string' ? textRanks.get(value) : value;
    keys[at] = Number.isFinite(number) ? direction * (number as number) : Number.POSITIVE_INFINITY;
  });
  const ascending = keys.toSorted();
  const tiesPlaced = new Uint32Array(rows.length);
  const sorted = rows.slice();
  let key = 0;
  const isBeforeKey = (index: number): boolean => (ascending[index] as number) < key;
  rows.forEach((row, at) => {
    key = keys[at] as number;
    const first = bisect(ascending.length, isBeforeKey);
    sorted[first + (tiesPlaced[first] as number)++] = row;
  });
  return sorted;
}
