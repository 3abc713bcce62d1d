import stringWidth from 'string-width';

/** Latin, Cyrillic, arrows, maths, box, block and arrowhead characters: one code unit, grapheme and cell each. */
const narrow =
  ' -~\u00a0-\u00ac\u00ae-\u024f\u0400-\u0481\u2026\u203a\u2190-\u2193\u2264\u2265\u2500-\u259f\u25b2\u25bc';
/** Kana, Han and whole Hangul syllables: the same, but two cells each. They all come after the narrow ones. */
const wide = '\u3041-\u3096\u30a1-\u30fc\u4e00-\u9fff\uac00-\ud7a3';
const firstWide = 0x3041;
const notPlain = new RegExp(`[^${narrow}]`);
const notSimple = new RegExp(`[^${narrow}${wide}]`);

export function isPlain(text: string): boolean {
  return !notPlain.test(text);
}

let segmenter: Intl.Segmenter | undefined;

/** The segmenter takes a microsecond or two for each character, so it gets only the texts that need it. */
function* eachGrapheme(text: string): Iterable<string> {
  if (notSimple.test(text)) {
    segmenter ??= new Intl.Segmenter();
    for (const { segment } of segmenter.segment(text)) yield segment;
  } else yield* text;
}

export function graphemes(text: string): string[] {
  return [...eachGrapheme(text)];
}

/** string-width takes microseconds for each character, and the same ones come up in every frame. */
const knownWidths = new Map<string, number>();

export function cellWidth(text: string): number {
  if (isPlain(text)) return text.length;
  if (!notSimple.test(text)) {
    let cells = text.length;
    for (let at = 0; at < text.length; at++) if (text.charCodeAt(at) >= firstWide) cells++;
    return cells;
  }
  let width = knownWidths.get(text);
  if (width === undefined) {
    if (knownWidths.size >= 4096) knownWidths.clear();
    width = stringWidth(text);
    // The text may be a slice of a log chunk, so it is copied to let the chunk be collected.
    knownWidths.set(structuredClone(text), width);
  }
  return width;
}

/** The longest start of `text` that fits in `room` cells, cut between graphemes, and its width. */
export function takeCells(text: string, room: number): { readonly head: string; readonly width: number } {
  if (room <= 0) return { head: '', width: 0 };
  if (isPlain(text.slice(0, room + 1))) return { head: text.slice(0, room), width: Math.min(room, text.length) };
  let length = 0;
  let width = 0;
  // Segmenting costs as much as the whole string is long, so it gets no more than could ever fit.
  for (const segment of eachGrapheme(text.slice(0, room * 8 + 16))) {
    const cells = cellWidth(segment);
    if (width + cells > room) break;
    width += cells;
    length += segment.length;
  }
  return { head: text.slice(0, length), width };
}
