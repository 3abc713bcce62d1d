import { type Style, type StyledText, styled, textOf } from '../../text/styled.ts';
import { cellWidth, graphemes, isPlain, takeCells } from '../terminal/cells.ts';

export type Size = { readonly width: number; readonly height: number };

/** One row of the screen. It holds no line feed and no escape code. */
export type Line = readonly StyledText[];

function withText(piece: StyledText, text: string): StyledText {
  return typeof piece === 'string' ? text : { text, style: piece.style };
}

export function plainText(line: Line): string {
  let text = '';
  for (let at = 0; at < line.length; at++) text += textOf(line[at] as StyledText);
  return text;
}

/** Adds to the end of `line`. Plain texts are joined, because every later step costs time per piece. */
export function append(line: StyledText[], piece: StyledText): void {
  const last = line.length - 1;
  if (typeof piece === 'string' && last >= 0 && typeof line[last] === 'string') line[last] += piece;
  else line.push(piece);
}

export function restyle(line: Line, style: Style): Line {
  return [styled(style, plainText(line))];
}

export function lineWidth(line: Line): number {
  return cellWidth(plainText(line));
}

export function spaces(count: number): string {
  return ' '.repeat(Math.max(0, count));
}

/** The parts that are not empty, with `gap` between them. */
export function joinLines(parts: readonly Line[], gap: StyledText): Line {
  const line: StyledText[] = [];
  for (const part of parts) {
    if (part.length > 0 && line.length > 0) line.push(gap);
    line.push(...part);
  }
  return line;
}

type Split = { readonly head: Line; readonly width: number; readonly rest: Line };

function split(line: Line, room: number): Split {
  const head: StyledText[] = [];
  let width = 0;
  for (const [index, piece] of line.entries()) {
    const text = textOf(piece);
    const taken = takeCells(text, room - width);
    width += taken.width;
    if (taken.head.length < text.length) {
      head.push(withText(piece, taken.head));
      return { head, width, rest: [withText(piece, text.slice(taken.head.length)), ...line.slice(index + 1)] };
    }
    head.push(piece);
  }
  return { head, width, rest: [] };
}

function cutTo(line: Line, room: number): Split {
  // Fast path: nearly every line is single-width text that fits.
  const text = plainText(line);
  if (text.length <= room && isPlain(text)) return { head: line, width: text.length, rest: [] };
  const whole = split(line, room);
  if (whole.rest.length === 0 || room < 1) return whole;
  const { head, width, rest } = split(line, room - 1);
  return { head: [...head, withText(head.at(-1) ?? '', '…')], width: width + 1, rest };
}

/** At most `room` cells wide. A cut shows as an ellipsis. */
export function clip(line: Line, room: number): Line {
  return cutTo(line, room).head;
}

/** Names that are too long often share their start, so most of the end is kept. */
export function clipName(name: string, room: number): string {
  if (cellWidth(name) <= room || room < 8) return name;
  const { head, width } = takeCells(name, Math.floor(room / 4));
  const tail = graphemes(name).slice(-(room - width - 1));
  while (cellWidth(tail.join('')) > room - width - 1) tail.shift();
  return `${head}…${tail.join('')}`;
}

/** Exactly `room` cells wide. */
export function pad(line: Line, room: number, align: 'left' | 'right' = 'left'): Line {
  const { head, width } = cutTo(line, room);
  if (width >= room) return head;
  return head.toSpliced(align === 'left' ? head.length : 0, 0, spaces(room - width));
}

/** One part at each end of a row. The left one is cut to make room, but not below `least` cells. */
export function spread(left: Line, right: Line, room: number, least = 24): Line {
  const rightWidth = lineWidth(right);
  return rightWidth === 0 || rightWidth + least >= room
    ? pad(left, room)
    : [...pad(left, room - rightWidth - 1), ' ', ...right];
}

/** Breaks a line into at most `limit` rows, after a space where one is near the edge. */
export function wrap(line: Line, room: number, limit = Number.POSITIVE_INFINITY): Line[] {
  const rows: Line[] = [];
  for (let rest = line; rest.length > 0 || rows.length === 0; ) {
    if (rows.length === limit - 1) return [...rows, clip(rest, room)];
    let row = split(rest, room);
    if (row.width === 0 && row.rest.length > 0) return [...rows, clip(rest, room)];
    if (row.rest.length > 0) {
      const text = plainText(row.head);
      const breakAt = cellWidth(text.slice(0, text.lastIndexOf(' ') + 1));
      if (breakAt > room / 2) row = split(rest, breakAt);
    }
    rows.push(row.head);
    rest = row.rest;
  }
  return rows;
}

/** Wraps `body` beside `lead`, so that its later rows line up under its first. */
export function hang(lead: Line, body: Line, room: number, limit?: number): Line[] {
  const indent = lineWidth(lead);
  if (indent > room / 2) return wrap([...lead, ...body], room, limit);
  return wrap(body, room - indent, limit).map((row, index) => [...(index === 0 ? lead : [spaces(indent)]), ...row]);
}
