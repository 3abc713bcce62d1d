import { Box } from 'ink';
import { type ReactNode, useCallback, useMemo, useSyncExternalStore } from 'react';
import type { Controller } from '../controller.ts';
import { handleInput } from '../dispatch.ts';
import { composeFrame, type Frame } from '../frame.ts';
import { useTerminalInput } from '../terminal/input.ts';
import { Lines, ThemeContext } from '../terminal/lines.tsx';
import type { Size } from '../text/line.ts';
import type { Theme } from '../text/theme.ts';
import { Charts } from './charts.tsx';
import { Panel } from './panel.tsx';

type Props = Size & { readonly ui: Controller; readonly theme: Theme };

/** The frame is made once for each render, however many changes led to it. */
function useFrame(ui: Controller, width: number, height: number): Frame {
  const version = useSyncExternalStore(ui.subscribe, () => ui.version);
  // biome-ignore lint/correctness/useExhaustiveDependencies: the version stands for all that is in the controller
  return useMemo(() => composeFrame(ui, { width, height }), [ui, width, height, version]);
}

export function App({ ui, theme, width, height }: Props): ReactNode {
  const { hasBorders, header, charts, panels, footer } = useFrame(ui, width, height);
  useTerminalInput(useCallback((input) => handleInput(ui, input), [ui]));
  return (
    <ThemeContext value={theme}>
      <Box flexDirection="column">
        <Lines lines={header} />
        {charts && <Charts {...charts} width={width} />}
        {panels.map(({ name, ...panel }) => (
          <Panel key={name} {...panel} width={width} hasBorders={hasBorders} />
        ))}
        <Lines lines={footer} />
      </Box>
    </ThemeContext>
  );
}
