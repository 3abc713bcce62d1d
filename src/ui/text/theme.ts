import { type Style, type StyledText, textOf } from '../../text/styled.ts';
import type { Line } from './line.ts';

/*
 * Only the terminal's own 16 colours, on its own background, and never black or white text.
 * Each style is its SGR parameters on a dark background, on a light one, and under NO_COLOR.
 */
const styles = {
  muted: { dark: '2', light: '2', none: '2' },
  strong: { dark: '1', light: '1', none: '1' },
  selected: { dark: '1;7', light: '1;7', none: '1;7' },
  accent: { dark: '36', light: '34', none: '' },
  title: { dark: '1;36', light: '1;34', none: '1' },
  good: { dark: '32', light: '32', none: '' },
  warning: { dark: '33', light: '35', none: '' },
  bad: { dark: '31', light: '31', none: '' },
  alarm: { dark: '1;31', light: '1;31', none: '1' },
  match: { dark: '7;33', light: '7;35', none: '7' },
} as const satisfies Record<Style, unknown>;

export type Theme = { readonly palette: 'dark' | 'light' | 'none'; readonly ascii: boolean };

export function detectTheme(env: NodeJS.ProcessEnv, ascii: boolean): Theme {
  // COLORFGBG ends in the background's colour number, where a terminal sets it.
  const light = /;(7|15)$/.test(env.COLORFGBG ?? '');
  // With no locale at all, as in most containers, the terminal is still nearly always UTF-8.
  const locale = env.LC_ALL || env.LC_CTYPE || env.LANG || 'UTF-8';
  return {
    palette: env.NO_COLOR ? 'none' : light ? 'light' : 'dark',
    ascii: ascii || env.TERM === 'linux' || !/utf-?8/i.test(locale),
  };
}

const glyphs = '╭╮╰╯─│┤▁▂▃▄▅▆▇█░·…▲▼↑↓←→≥≤›';
const asciiTwins = '++++-||_,-~=+*#..~^v^v<>><>';
const anyGlyph = new RegExp(`[${glyphs}]`, 'g');

function openingCodes(palette: Theme['palette']): ReadonlyMap<string, string> {
  return new Map(Object.entries(styles).map(([style, { [palette]: code }]) => [style, code && `\x1b[${code}m`]));
}

const openings = { dark: openingCodes('dark'), light: openingCodes('light'), none: openingCodes('none') };

export function paintLine(line: Line, theme: Theme): string {
  const codes = openings[theme.palette];
  let painted = '';
  for (let at = 0; at < line.length; at++) {
    const piece = line[at] as StyledText;
    const opening = typeof piece !== 'string' && piece.text !== '' && codes.get(piece.style);
    painted += opening ? `${opening}${piece.text}\x1b[0m` : textOf(piece);
  }
  return theme.ascii ? painted.replace(anyGlyph, (glyph) => asciiTwins.charAt(glyphs.indexOf(glyph))) : painted;
}
