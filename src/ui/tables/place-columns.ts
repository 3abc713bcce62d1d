import type { Column, ValueColumn } from '../../columns/column.ts';

export type Placed<Row> = { readonly column: Column<Row>; width: number };

const narrowestTrend = 10;
const widestTrend = 30;
/** Text is given this much before the trends grow. */
const roomyText = 32;
/** The `drop` of a column with no known value: it goes before the known figures and the first trend do. */
const blankDrop = 13;

/** One space before a number, whose width includes another, and two before anything else. */
export function gapBefore<Row>(placed: readonly Placed<Row>[], at: number): number {
  if (at === 0) return 0;
  return placed[at]?.column.kind === 'number' ? 1 : 2;
}

/** Shares out `room`. A number shows whole or not at all. `kept` is dropped last. A blank column gets no trend. */
export function placeColumns<Row>(
  columns: readonly Column<Row>[],
  naturalWidth: (column: ValueColumn<Row>) => number,
  room: number,
  kept: Column<Row>,
  isBlank: (column: Column<Row>) => boolean,
): Placed<Row>[] {
  const drawn = columns.filter((column, at) => column.kind !== 'trend' || !isBlank(columns[at - 1] ?? column));
  const all = drawn.map((column): Placed<Row> => {
    if (column.kind === 'trend') return { column, width: narrowestTrend };
    const width = naturalWidth(column);
    return { column, width: column.kind === 'text' ? Math.min(width, column.minWidth ?? width) : width };
  });
  const dropRank = ({ column }: Placed<Row>): number =>
    column === kept ? 0 : Math.max(column.drop ?? 0, isBlank(column) ? blankDrop : 0);
  const taken = new Set<Placed<Row> | undefined>();
  let spare = room;
  for (const one of all.toSorted((a, b) => dropRank(a) - dropRank(b))) {
    const at = all.indexOf(one);
    const needed = one.width + gapBefore(all, at);
    if (at > 0 && (needed > spare || (one.column.kind === 'trend' && !taken.has(all[at - 1])))) continue;
    taken.add(one);
    spare -= needed;
  }
  const placed = all.filter((one) => taken.has(one));

  const widen = (kind: Column<Row>['kind'], limit: (column: Column<Row>) => number): void => {
    const growing = placed.filter(({ column }) => column.kind === kind);
    growing.sort((a, b) => limit(a.column) - a.width - (limit(b.column) - b.width));
    growing.forEach((one, at) => {
      const added = Math.min(Math.floor(spare / (growing.length - at)), Math.max(0, limit(one.column) - one.width));
      one.width += added;
      spare -= added;
    });
  };
  const natural = (column: Column<Row>): number => (column.kind === 'trend' ? 0 : naturalWidth(column));
  widen('text', (column) => Math.min(roomyText, natural(column)));
  widen('trend', () => widestTrend / 2);
  widen('text', natural);
  widen('trend', () => widestTrend);
  // What is left goes to the widest text that may be cut, so that the figures keep to the right edge.
  const [widest] = placed
    .filter(({ column }) => column.kind === 'text' && column.minWidth)
    .sort((a, b) => b.width - a.width);
  if (widest) widest.width += spare;
  return placed;
}
