import { Box } from 'ink';
import { type ReactNode, useSyncExternalStore } from 'react';
import type { Controller } from '../controller.ts';
import { footerLines } from '../footer.ts';
import type { Layout, PanelLayout } from '../layout.ts';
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
export function Frame({ width, height, hasBorders, header, charts, panels, side, dialog, footer }: Layout): ReactNode {
  const drawPanel = ({ name, draw, ...panel }: PanelLayout): ReactNode => (
    <Panel key={name} {...panel} content={draw()} hasBorders={hasBorders} />
  );
  return (
    <Box flexDirection="column" width={width}>
      <Lines lines={header} />
      {charts && <Charts {...charts} width={width} />}
      {side ? (
        <Box>
          <Box flexDirection="column" width={width - side.width}>
            {panels.map(drawPanel)}
          </Box>
          {drawPanel(side)}
        </Box>
      ) : (
        panels.map(drawPanel)
      )}
      {dialog && drawPanel(dialog)}
      {height > 1 && <Lines lines={footerLines(footer, width)} />}
    </Box>
  );
}
