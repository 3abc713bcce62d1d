import { EventEmitter } from 'node:events';
import { setBlocking } from '../../terminal.ts';
import type { Size } from '../text/line.ts';

/** Alternate screen, no cursor, no wrapping at the edge, pastes marked as such. */
const enterCodes = '\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h';
const leaveCodes = '\x1b[0m\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l';

/**
 * Stands in for stdout under Ink's debug mode, which hands over each whole frame at once, and repaints only the
 * rows that changed. Left to itself, Ink 6 wipes the terminal and its scrollback for every full-height frame.
 */
export class Painter extends EventEmitter {
  #painted: readonly string[] = [];
  #frame: readonly string[] = [];
  #entered = false;
  #isBehind = false;

  constructor(private readonly terminal: NodeJS.WriteStream) {
    super();
  }

  /** A terminal that was never given a size reports 0. */
  get size(): Size {
    return { width: this.terminal.columns || 80, height: this.terminal.rows || 24 };
  }

  /** Read by Ink. */
  get columns(): number {
    return this.size.width;
  }

  enter(): void {
    if (this.#entered) return;
    this.#entered = true;
    setBlocking(this.terminal, false);
    this.send(enterCodes);
    this.forget();
    this.#paint();
  }

  leave(): void {
    if (!this.#entered) return;
    this.#entered = false;
    setBlocking(this.terminal, true);
    this.terminal.write(leaveCodes);
  }

  /** After a resize, what the terminal shows is no longer known. */
  forget(): void {
    this.#painted = [];
  }

  send(codes: string): void {
    this.terminal.write(codes, () => this.#isBehind && this.#paint());
  }

  /** Called by Ink with each frame. */
  write(frame: string): boolean {
    this.#frame = frame.split('\n');
    this.#paint();
    return true;
  }

  /** A terminal that is behind gets only the newest frame, once it has caught up. */
  #paint(): void {
    if (!this.#entered) return;
    this.#isBehind = this.terminal.writableLength > 0;
    if (this.#isBehind) return;
    const rows = Array.from({ length: this.size.height }, (_, row) => this.#frame[row] ?? '');
    let codes = '';
    rows.forEach((text, row) => {
      if (text !== this.#painted[row]) codes += `\x1b[${row + 1}H\x1b[K${text}`;
    });
    this.#painted = rows;
    // Terminals that know mode 2026 show the frame in one step.
    if (codes) this.send(`\x1b[?2026h${codes}\x1b[?2026l`);
  }
}
