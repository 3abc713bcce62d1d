type Transformer = (row: string, index: number) => string;

/**
 * The build gives Ink this in place of its own output buffer, which takes every frame apart into styled cells and
 * puts it together again, at more cost than all the rest. Our rows are finished, and never stand side by side.
 */
export default class RowOutput {
  readonly #rows: string[] = [];

  write(_x: number, y: number, text: string, { transformers }: { transformers: readonly Transformer[] }): void {
    text.split('\n').forEach((blank, index) => {
      this.#rows[y + index] = transformers.reduce((row, transform) => transform(row, index), blank).trimEnd();
    });
  }

  get(): { output: string; height: number } {
    return { output: this.#rows.join('\n'), height: this.#rows.length };
  }
}
