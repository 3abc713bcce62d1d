/*
 * The build gives Ink this in place of @alcalzone/ansi-tokenize. Ink 6.8 takes every frame apart into styled
 * cells and puts it together again, which costs more than all the rest. Our rows are finished and never stand
 * side by side, so each passes through as the one cell of a grid that is one column wide.
 */

type Cell = { readonly value: string; readonly row?: string };

export function tokenize(row: string): string {
  return row;
}

export function styledCharsFromTokens(row: string): Cell[] {
  return [{ value: ' ', row }];
}

export function styledCharsToString([cell]: readonly Cell[]): string {
  return cell?.row ?? '';
}
