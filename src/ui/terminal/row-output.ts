import { stripVTControlCharacters } from 'node:util';
import { spaces } from '../text/line.ts';
import { cellWidth } from './cells.ts';

type Transformer = (row: string, index: number) => string;
type Piece = { readonly x: number; readonly text: string };

/**
 * Replaces Ink's output buffer, in the build and in the tests. Ink's own splits every frame into styled cells and joins
 * them again, which costs more than all the rest. This one joins whole pieces, so boxes may stand side by side, but may
 * not overlap or clip.
 */
export default class RowOutput {
  readonly #rows: Piece[][] = [];

  write(x: number, y: number, text: string, { transformers }: { transformers: readonly Transformer[] }): void {
    text.split('\n').forEach((row, index) => {
      const pieces = this.#rows[y + index] ?? [];
      pieces.push({ x, text: transformers.reduce((result, transform) => transform(result, index), row) });
      this.#rows[y + index] = pieces;
    });
  }

  get(): { output: string; height: number } {
    return { output: Array.from(this.#rows, joinPieces).join('\n'), height: this.#rows.length };
  }
}

function joinPieces(pieces: Piece[] = []): string {
  let row = '';
  let end = 0;
  for (const [at, { x, text }] of pieces.sort((a, b) => a.x - b.x).entries()) {
    row += spaces(x - end) + text;
    if (at < pieces.length - 1) end = x + cellWidth(stripVTControlCharacters(text));
  }
  return row.trimEnd();
}
