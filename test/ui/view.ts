import { setImmediate as nextTurn } from 'node:timers/promises';
import { stripVTControlCharacters } from 'node:util';
import { render } from 'ink-testing-library';
import { createElement } from 'react';
import { onTestFinished } from 'vitest';
import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';
import { App } from '../../src/ui/components/app.tsx';
import { Controller } from '../../src/ui/controller.ts';
import { eventually } from '../support/processes.ts';
import { keyCode } from '../support/terminal.ts';
import { madeUpSource } from './made-up-source.ts';

/** mail has pids 100 to 102, and billing 103 and 104 on another host and pool. */
export function smallFleet(options) {
  const fleet = madeUpSource(options);
  for (let count = 0; count < 3; count++) fleet.addWorker('mail');
  for (let count = 0; count < 2; count++) {
    fleet.addWorker('billing', { host: 'app-2', pool: 'money', metrics: { jobsPerSec: 2, memoryBytes: 2 ** 30 } });
  }
  return fleet;
}

export function sessionOn(fleet, settings = {}, scope = {}) {
  return new Session({ ...defaultSettings, watchSeconds: 0, ...settings }, [fleet.source], { scope });
}

/** The whole screen under ink-testing-library, on a real session. `fleet` is a made-up source, or a URL. */
export async function openView(fleet, { width = 120, height = 32, settings, scope, theme, ...options } = {}) {
  let size = { width, height };
  const host = {
    size: () => size,
    finish: (code) => {
      view.exitCode = code;
    },
    copy: (text) => {
      view.copied = text;
    },
  };
  const session =
    typeof fleet === 'string'
      ? await Session.open({ ...defaultSettings, sources: [fleet], ...settings })
      : sessionOn(fleet, settings, scope);
  const ui = new Controller(session, host, options);
  const ink = render(createElement(App, { controller: ui, theme: { palette: 'dark', ascii: false, ...theme } }));
  onTestFinished(() => {
    ink.unmount();
    ui.close();
  });
  const view = {
    ui,
    raw: () => ink.lastFrame(),
    text: () => stripVTControlCharacters(ink.lastFrame()),
    lines: () => view.text().split('\n'),
    line: (wanted) => view.lines().find((line) => line.match(wanted)),
    /** The row of the table or the logs that has the cursor. */
    cursor: () => view.line(/^│ >/),
    hints: () => view.lines().at(-1),
    async resize(columns, rows) {
      size = { width: columns, height: rows };
      ui.refresh();
      await nextTurn();
    },
    /** Bytes that arrive in one read. */
    async send(bytes) {
      ink.stdin.write(bytes);
      // Ink holds Esc back for a turn, and a new handler is in place a turn after each render.
      for (let turn = 0; turn < 4; turn++) await nextTurn();
    },
    async press(...keys) {
      for (const key of keys) await view.send(keyCode(key));
    },
    type: (text) => view.press(...text),
    /** Polls the source now, and shows the result. */
    async refresh() {
      ui.session.hurry();
      await new Promise((resolve) => setTimeout(resolve, 20));
      ui.session.fleet.publish();
      await nextTurn();
    },
    waitFor: (wanted) =>
      eventually(() => {
        if (typeof wanted === 'string' ? view.text().includes(wanted) : wanted.test(view.text())) return true;
        throw new Error(`the screen never showed ${wanted}:\n${view.text()}`);
      }),
  };
  await ui.session.failures();
  await view.refresh();
  return view;
}
