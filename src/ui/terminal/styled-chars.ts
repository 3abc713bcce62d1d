import {
  type AnsiCode,
  ansiCodesToString,
  diffAnsiCodes,
  reduceAnsiCodesIncremental,
  tokenize as tokenizeSlowly,
} from '@alcalzone/ansi-tokenize';
import { graphemes } from './cells.ts';

/*
 * The build gives Ink this in place of @alcalzone/ansi-tokenize, which copies and compares styles for every
 * cell of every frame. Here the cells of a run share one style, and each change of style is worked out once.
 * Our palette is small and no other escape code reaches a frame, so the maps stay small.
 */

type Cell = { readonly value: string; readonly styles: AnsiCode[] };

type Pen = {
  readonly styles: AnsiCode[];
  /** By escape code. */
  readonly next: Map<string, Pen>;
};

const pens = new Map<string, Pen>();

function penFor(styles: AnsiCode[]): Pen {
  const name = styles.map(({ code }) => code).join('');
  const pen = pens.get(name) ?? { styles, next: new Map() };
  pens.set(name, pen);
  return pen;
}

const plainPen = penFor([]);

function penAfter(pen: Pen, escapeCode: string): Pen {
  let next = pen.next.get(escapeCode);
  if (!next) {
    const codes = tokenizeSlowly(escapeCode).filter((token) => token.type === 'ansi');
    next = penFor(codes.reduce((styles, code) => reduceAnsiCodesIncremental(styles, [code]), pen.styles));
    pen.next.set(escapeCode, next);
  }
  return next;
}

/** Runs of text, with the escape codes between them at the odd places. */
export function tokenize(line: string): string[] {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: escape codes are what it splits on
  return line.split(/(\x1b\[[\d;]*m)/);
}

export function styledCharsFromTokens(tokens: readonly string[]): Cell[] {
  const cells: Cell[] = [];
  let pen = plainPen;
  tokens.forEach((token, index) => {
    if (index % 2 === 1) pen = penAfter(pen, token);
    else for (const value of graphemes(token)) cells.push({ value, styles: pen.styles });
  });
  return cells;
}

const changes = new Map<AnsiCode[], Map<AnsiCode[], string>>();

function change(from: AnsiCode[], to: AnsiCode[]): string {
  const known = changes.get(from) ?? new Map<AnsiCode[], string>();
  let codes = known.get(to);
  if (codes === undefined) {
    codes = ansiCodesToString(diffAnsiCodes(from, to));
    changes.set(from, known.set(to, codes));
  }
  return codes;
}

export function styledCharsToString(cells: readonly Cell[]): string {
  let text = '';
  let current = plainPen.styles;
  for (const cell of cells) {
    // Each of Ink's blank cells has an empty array of its own.
    const styles = cell.styles.length === 0 ? plainPen.styles : cell.styles;
    if (styles !== current) text += change(current, styles);
    current = styles;
    text += cell.value;
  }
  return text + change(current, plainPen.styles);
}
