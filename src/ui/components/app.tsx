import { Box } from 'ink';
import { type ReactNode, useSyncExternalStore } from 'react';
import type { Controller } from '../controller.ts';
import { footerLine } from '../footer.ts';
import type { Layout } from '../layout.ts';
import { useTerminalInput } from '../terminal/input.ts';
import { Lines, ThemeContext } from '../terminal/lines.tsx';
import type { Theme } from '../text/theme.ts';
import { Charts } from './charts.tsx';
import { Panel } from './panel.tsx';

type Props = { readonly controller: Controller; readonly theme: Theme };

export function App({ controller, theme }: Props): ReactNode {
  const layout = useSyncExternalStore(controller.subscribe, () => controller.layout);
  useTerminalInput(controller.handleInput);
  return (
    <ThemeContext value={theme}>
      <Frame {...layout} />
    </ThemeContext>
  );
}

/** Draws a layout. It changes nothing and starts no read. */
export function Frame({ width, height, hasBorders, header, charts, panels, footer }: Layout): ReactNode {
  return (
    <Box flexDirection="column" width={width}>
      <Lines lines={header} />
      {charts && <Charts {...charts} width={width} />}
      {panels.map(({ name, draw, ...panel }) => (
        <Panel key={name} {...panel} content={draw()} width={width} hasBorders={hasBorders} />
      ))}
      {height > 1 && <Lines lines={[footerLine(footer, width)]} />}
    </Box>
  );
}
