import { setTimeout as sleep } from 'node:timers/promises';
import pty from '@lydell/node-pty';
import xterm from '@xterm/headless';
import { hivetopBin } from './cli.ts';
import { eventually, onCleanup } from './processes.ts';

const keyCodes = {
  enter: '\r',
  escape: '\x1b',
  tab: '\t',
  space: ' ',
  backspace: '\x7f',
  up: '\x1b[A',
  down: '\x1b[B',
  right: '\x1b[C',
  left: '\x1b[D',
  home: '\x1b[H',
  end: '\x1b[F',
  pageUp: '\x1b[5~',
  pageDown: '\x1b[6~',
};

/** What a terminal sends for a key: a character, a name from `keyCodes`, or "ctrl-c". */
export function keyCode(key) {
  return key.startsWith('ctrl-') ? String.fromCharCode(key.charCodeAt(5) - 96) : (keyCodes[key] ?? key);
}

/** Runs a program on a real pseudo-terminal and keeps the screen that a user would see. */
export function startInTerminal(command, args, { columns = 120, rows = 32, env = {}, cwd } = {}) {
  const emulator = new xterm.Terminal({ cols: columns, rows, allowProposedApi: true });
  const child = pty.spawn(command, args, {
    name: 'xterm-256color',
    cols: columns,
    rows,
    cwd,
    env: { ...process.env, LANG: 'C.UTF-8', LC_ALL: '', NO_COLOR: '', ...env },
  });
  let running = true;
  const terminal = {
    pid: child.pid,
    child,
    emulator,
    /** Every byte written so far. */
    output: '',
    /** The exit code, or 128 plus the signal's number, once the last output is on the screen. */
    exited: new Promise((resolve) => {
      child.onExit(({ exitCode, signal }) => {
        running = false;
        emulator.write('', () => resolve(signal ? 128 + signal : exitCode));
      });
    }),
    lines() {
      const { active } = emulator.buffer;
      return Array.from({ length: emulator.rows }, (_, y) =>
        active.getLine(active.baseY + y).translateToString(true, 0, emulator.cols),
      );
    },
    text: () => terminal.lines().join('\n'),
    /** Waits until the screen shows a string or matches a regex, and gives the screen. */
    waitFor(wanted, timeoutMs) {
      return eventually(() => {
        const text = terminal.text();
        if (typeof wanted === 'string' ? text.includes(wanted) : wanted.test(text)) return text;
        throw new Error(`the screen never showed ${wanted}:\n${text}`);
      }, timeoutMs);
    },
    /** One key at a time. Keys that arrive together look like a paste, so each waits briefly for its paint. */
    async press(...keys) {
      for (const key of keys) {
        const before = terminal.output.length;
        child.write(keyCode(key));
        for (let waited = 0; waited < 500 && running && terminal.output.length === before; waited += 5) await sleep(5);
        await sleep(10);
      }
    },
    type: (text) => terminal.press(...text),
    paste: (text) => child.write(emulator.modes.bracketedPasteMode ? `\x1b[200~${text}\x1b[201~` : text),
    resize(newColumns, newRows) {
      emulator.resize(newColumns, newRows);
      child.resize(newColumns, newRows);
    },
    signal: (name) => process.kill(child.pid, name),
    /** Back on the normal screen, with the cursor shown and every mode as it was. */
    isRestored: () =>
      emulator.buffer.active.type === 'normal' &&
      emulator.modes.wraparoundMode &&
      !emulator.modes.bracketedPasteMode &&
      terminal.output.lastIndexOf('\x1b[?25h') >= terminal.output.lastIndexOf('\x1b[?25l'),
    /** TERM first, so that a program with workers of its own can stop them. */
    async kill() {
      if (!running) return;
      child.kill('SIGTERM');
      const force = setTimeout(() => child.kill('SIGKILL'), 5000);
      await terminal.exited;
      clearTimeout(force);
    },
  };
  child.onData((data) => {
    terminal.output += data;
    emulator.write(data);
  });
  onCleanup(terminal.kill);
  return terminal;
}

/** The built hivetop on a terminal, 120x32 unless told otherwise. */
export function openHivetop(args, options) {
  return startInTerminal(process.execPath, [hivetopBin, ...args], options);
}
