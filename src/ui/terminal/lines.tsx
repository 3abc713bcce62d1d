import { Transform } from 'ink';
import { createContext, type ReactNode, useContext } from 'react';
import type { Line } from '../text/line.ts';
import { paintLine, type Theme } from '../text/theme.ts';

export const ThemeContext = createContext<Theme>({ palette: 'dark', ascii: false });

/**
 * Rows that are already cut to width. Ink 6 measures every string in a Text and keeps it for ever,
 * so it is given blank rows, and the real ones are swapped in after layout.
 */
export function Lines({ lines }: { readonly lines: readonly Line[] }): ReactNode {
  const theme = useContext(ThemeContext);
  if (lines.length === 0) return null;
  return (
    <Transform transform={(_blank, row) => paintLine(lines[row] ?? [], theme)}>
      {`${' \n'.repeat(lines.length - 1)} `}
    </Transform>
  );
}
