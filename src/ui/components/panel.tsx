import type { ReactNode } from 'react';
import { type Style, styled } from '../../text/styled.ts';
import { Lines } from '../terminal/lines.tsx';
import { clip, type Line, lineWidth, pad, type Size } from '../text/line.ts';
import type { Content } from '../view.ts';

type Props = Size & { readonly content: Content; readonly hasBorders: boolean; readonly isFocused?: boolean };

/** Cells that a border needs beside its two texts: their padding, and the shortest line between them. */
export const edgeSpacing = 5;

/** A top or bottom border with a text set in at each end. The right one goes when the left one needs the room. */
function edge(corners: string, left: Line, right: Line, width: number, style: Style): Line {
  const padded = (line: Line): Line => (lineWidth(line) > 0 ? [' ', ...line, ' '] : []);
  const room = width - 4;
  const end = Math.min(lineWidth(left), room / 2) + lineWidth(right) + edgeSpacing <= room ? padded(right) : [];
  const start = padded(clip(left, room - lineWidth(end) - 3));
  const rule = '─'.repeat(Math.max(0, room - lineWidth(start) - lineWidth(end)));
  return [styled(style, `${corners[0]}─`), ...start, styled(style, rule), ...end, styled(style, `─${corners[1]}`)];
}

function panelLines({ content, width, height, hasBorders, isFocused }: Props): Line[] {
  const { title, corner = [], lines, note = [], status = [] } = content;
  const rows = (count: number, draw: (line: Line) => Line): Line[] =>
    Array.from({ length: count }, (_, row) => draw(lines[row] ?? []));
  if (!hasBorders) return rows(height, (line) => clip(line, width));
  const style = isFocused ? 'accent' : 'muted';
  const [left, right] = [styled(style, '│ '), styled(style, ' │')];
  return [
    edge('╭╮', title, corner, width, style),
    ...rows(height - 2, (line) => [left, ...pad(line, width - 4), right]),
    edge('╰╯', note, status, width, style),
  ];
}

export function Panel(props: Props): ReactNode {
  return <Lines lines={panelLines(props)} />;
}
