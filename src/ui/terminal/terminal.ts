import { openSync } from 'node:fs';
import { constants } from 'node:os';
import { ReadStream } from 'node:tty';
import { type Instance, render } from 'ink';
import type { ReactNode } from 'react';
import { exitQuietlyAfterHangUp } from '../../terminal.ts';
import type { Size } from '../text/line.ts';
import { Painter } from './painter.ts';

type TerminalEvents = {
  /** `exitCode` is 128 plus the signal's number. */
  onSignal(signal: NodeJS.Signals, exitCode: number): void;
  onResize(): void;
  onCrash(error: unknown): void;
};

const endSignals = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

/** Holds the real terminal for an Ink app, and gives it back as it was on every way out. */
export class Terminal {
  readonly #painter = new Painter(process.stdout);
  readonly #undo: (() => void)[] = [];
  readonly #keyboard: NodeJS.ReadStream;
  #ink: Instance | undefined;

  /** With `isStdinTaken`, as by `cmd | hivetop -`, the keys are read from the terminal itself. */
  constructor(isStdinTaken: boolean) {
    this.#keyboard = isStdinTaken ? new ReadStream(openSync('/dev/tty', 'r')) : process.stdin;
  }

  readonly size = (): Size => this.#painter.size;

  open(app: ReactNode, { onSignal, onResize, onCrash }: TerminalEvents): void {
    const painter = this.#painter;
    const signalled = (signal: NodeJS.Signals) => (): void => onSignal(signal, 128 + constants.signals[signal]);
    // Dragging a window's edge sends signals faster than a large window is painted.
    let pending: NodeJS.Immediate | undefined;
    const repaint = (): void => {
      pending ??= setImmediate(() => {
        pending = undefined;
        painter.forget();
        onResize();
      });
    };
    this.#undo.push(() => clearImmediate(pending));
    for (const signal of endSignals) this.#listen(process, signal, signalled(signal));
    this.#listen(process, 'uncaughtException', onCrash);
    this.#listen(process, 'exit', () => painter.leave());
    this.#listen(process, 'SIGTSTP', this.suspend);
    this.#listen(process, 'SIGCONT', repaint);
    this.#listen(process.stdout, 'resize', repaint);
    // After a hang-up every read and write fails. These listeners are never removed, because that lasts until exit.
    for (const stream of [this.#keyboard, process.stdout]) stream.on('error', signalled('SIGHUP'));
    exitQuietlyAfterHangUp();

    painter.enter();
    // In debug mode Ink hands over every frame whole and at once, also under CI=true.
    this.#ink = render(app, {
      stdin: this.#keyboard,
      stdout: painter as unknown as NodeJS.WriteStream,
      debug: true,
      exitOnCtrlC: false,
      patchConsole: false,
      isScreenReaderEnabled: false,
    });
    this.#ink.waitUntilExit().catch(onCrash);
  }

  /** In raw mode the terminal sends Ctrl-Z as a key, so stopping the job is up to us. */
  readonly suspend = (): void => {
    const stdin = this.#keyboard;
    this.#painter.leave();
    if (stdin.isTTY) stdin.setRawMode(false);
    process.off('SIGTSTP', this.suspend);
    // Stop the whole process group, since the shell also waits for a launcher such as npx. This returns after `fg`.
    process.kill(0, 'SIGTSTP');
    process.on('SIGTSTP', this.suspend);
    if (stdin.isTTY) stdin.setRawMode(true);
    this.#painter.enter();
    // The window may have changed meanwhile, and a stopped job is not told.
    process.kill(process.pid, 'SIGWINCH');
  };

  readonly copy = (text: string): void => {
    this.#painter.send(`\x1b]52;c;${Buffer.from(text).toString('base64')}\x07`);
  };

  close(): void {
    this.#painter.leave();
    this.#ink?.unmount();
    for (const undo of this.#undo.splice(0)) undo();
  }

  #listen(emitter: NodeJS.EventEmitter, event: string, listener: (error: unknown) => void): void {
    emitter.on(event, listener);
    this.#undo.push(() => emitter.off(event, listener));
  }
}
