export type TextColumn<Row> = {
  readonly title: string;
  readonly align?: 'left';
  cell(row: Row): string;
};

/** A plain table. Nothing is cut, so that it can be piped on. */
export async function formatTable<Row>(columns: readonly TextColumn<Row>[], rows: readonly Row[]): Promise<string> {
  const lines = [
    columns.map((column) => column.title),
    ...rows.map((row) => columns.map((column) => column.cell(row))),
  ];
  // string-width takes long to load, and most tables have no need of it.
  const isNarrow = lines.every((cells) => cells.every((cell) => /^[ -~≤≥]*$/.test(cell)));
  const widthOf = isNarrow ? (text: string): number => text.length : (await import('string-width')).default;
  const widths = columns.map((_, at) => lines.reduce((widest, cells) => Math.max(widest, widthOf(cells[at] ?? '')), 0));
  const pad = (cell: string, at: number): string => {
    const space = ' '.repeat((widths[at] ?? 0) - widthOf(cell));
    return columns[at]?.align === 'left' ? cell + space : space + cell;
  };
  return lines.map((cells) => cells.map(pad).join('  ').trimEnd()).join('\n');
}
