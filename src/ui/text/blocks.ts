import { muted, type Style, type StyledText, styled } from '../../text/styled.ts';
import { hang, type Line, pad, spaces, wrap } from './line.ts';

/* The few shapes that pages of text are made of. */

export type Entry = readonly [label: string, value: StyledText | Line | null | undefined];

/** Text that may hold line feeds. */
export function paragraph(text: string, width: number, style?: Style): Line[] {
  return text.split('\n').flatMap((row) => wrap([style ? styled(style, row) : row], width));
}

/** Labels on the left, values wrapped beside them. An entry with no value is left out. */
export function entries(all: readonly Entry[], width: number, labelWidth = 17): Line[] {
  const present = all.filter(([, value]) => value !== null && value !== undefined);
  const room = Math.min(Math.floor(width / 2) - 1, Math.max(labelWidth, ...present.map(([label]) => label.length + 1)));
  return present.flatMap(([label, value]) => {
    const indent = typeof value === 'string' ? value.length - value.trimStart().length : 0;
    const body = typeof value === 'string' ? [value.slice(indent)] : [value ?? ''].flat();
    return hang([...pad([muted(label)], room), spaces(1 + indent)], body, width);
  });
}

/** Titled parts with a blank line between them. A part with no lines is left out. */
export function sections(parts: readonly (readonly [title: string, lines: readonly Line[]])[]): Line[] {
  return parts
    .filter(([, lines]) => lines.length > 0)
    .flatMap(([title, lines], at) => [
      ...(at > 0 ? [[]] : []),
      ...(title ? [[styled('strong', title)]] : []),
      ...lines,
    ]);
}
