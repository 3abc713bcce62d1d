import { createElement } from 'react';
import { exitCodes } from '../errors.ts';
import type { Session } from '../session.ts';
import { App } from './components/app.tsx';
import { Controller, type ControllerOptions } from './controller.ts';
import { Terminal } from './terminal/terminal.ts';
import { plainText } from './text/line.ts';
import { detectTheme } from './text/theme.ts';

export type DashboardOptions = ControllerOptions & {
  /** Draw with ASCII characters only. */
  readonly ascii?: boolean;
  /** Quits when it aborts. */
  readonly signal?: AbortSignal;
};

/** Runs the screen until the user quits or a signal comes, closes the session, and gives the exit code. */
export async function showDashboard(session: Session, options: DashboardOptions = {}): Promise<number> {
  const terminal = new Terminal(session.settings.sources.includes('-'));
  const theme = detectTheme(process.env, options.ascii ?? false);
  let ui: Controller | undefined;
  try {
    return await new Promise<number>((finish, onCrash) => {
      const { size, suspend, copy } = terminal;
      const controller = new Controller(session, { size, finish, suspend, copy }, options);
      ui = controller;
      terminal.open(createElement(App, { controller, theme }), {
        onResize: controller.refresh,
        onSignal: (signal, exitCode) => controller.quit(exitCode, signal === 'SIGINT'),
        onCrash,
      });
      const quit = (): void => controller.quit(exitCodes.done, false);
      if (options.signal?.aborted) quit();
      options.signal?.addEventListener('abort', quit);
    });
  } finally {
    terminal.close();
    const { outcomes = [], running = [] } = ui?.changes ?? {};
    // Leaving the alternate screen erases it, so the outcomes are printed again.
    const cutShort = [...running].map((change) => `${plainText(change.headline())}; left before its end`);
    for (const line of [...outcomes.flatMap(({ lines }) => lines), ...cutShort]) process.stdout.write(`${line}\n`);
    ui?.close();
  }
}
