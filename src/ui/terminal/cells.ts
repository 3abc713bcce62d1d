import stringWidth from 'string-width';

/** Latin, arrows, maths, box, block and arrowhead characters: one code unit, one grapheme and one cell each. */
const notPlain = /[^ -~\u00a0-\u00ac\u00ae-\u024f\u2026\u203a\u2190-\u2193\u2264\u2265\u2500-\u259f\u25b2\u25bc]/;

export function isPlain(text: string): boolean {
  return !notPlain.test(text);
}

let segmenter: Intl.Segmenter | undefined;

export function graphemes(text: string): string[] {
  if (isPlain(text)) return text.split('');
  segmenter ??= new Intl.Segmenter();
  return Array.from(segmenter.segment(text), ({ segment }) => segment);
}

/** string-width takes microseconds for each character, and the same ones come up in every frame. */
const knownWidths = new Map<string, number>();

export function cellWidth(text: string): number {
  if (isPlain(text)) return text.length;
  let width = knownWidths.get(text);
  if (width === undefined) {
    if (knownWidths.size >= 4096) knownWidths.clear();
    width = stringWidth(text);
    // The copy lets go of the log chunk that the text may be a slice of.
    knownWidths.set(structuredClone(text), width);
  }
  return width;
}

/** The longest start of `text` that fits in `room` cells, cut between graphemes, and its width. */
export function takeCells(text: string, room: number): { readonly head: string; readonly width: number } {
  if (room <= 0) return { head: '', width: 0 };
  if (isPlain(text.slice(0, room + 1))) return { head: text.slice(0, room), width: Math.min(room, text.length) };
  segmenter ??= new Intl.Segmenter();
  let length = 0;
  let width = 0;
  // Segmenting costs as much as the whole string is long, so it gets no more than could ever fit.
  for (const { segment } of segmenter.segment(text.slice(0, room * 8 + 16))) {
    const cells = cellWidth(segment);
    if (width + cells > room) break;
    width += cells;
    length += segment.length;
  }
  return { head: text.slice(0, length), width };
}
