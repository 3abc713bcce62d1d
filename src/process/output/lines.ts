import { StringDecoder } from 'node:string_decoder';
import { cleanText, markCut, maxTextLength } from '../../text/clean.ts';

/**
 * Turns a program's output into cleaned lines. A longer line than the limit is cut, and says so.
 * Of a line that is redrawn after carriage returns, as a progress bar is, the last state is kept.
 */
export class LineSplitter {
  readonly #decoder = new StringDecoder();
  #partial = '';
  #cut = 0;
  /** The last thing seen was a carriage return, so the next text replaces the line. */
  #returned = false;

  /** A line has begun and not ended. */
  get midLine(): boolean {
    return this.#partial !== '';
  }

  /** Gives the lines that this piece completes. Blank ones are left out. */
  push(piece: Buffer | string): string[] {
    const parts = this.#decoder.write(piece).split('\n');
    const rest = parts.pop() ?? '';
    const lines: string[] = [];
    for (const part of parts) {
      this.#append(part);
      this.#finish(lines);
    }
    this.#append(rest);
    return lines;
  }

  /** Gives the last line, when the output did not end with a line feed. */
  end(): string[] {
    const lines: string[] = [];
    this.#append(this.#decoder.end());
    this.#finish(lines);
    return lines;
  }

  #append(text: string): void {
    if (!this.#returned && !text.includes('\r')) {
      this.#extend(text);
      return;
    }
    for (const [at, part] of text.split('\r').entries()) {
      this.#returned ||= at > 0;
      if (part === '') continue;
      if (this.#returned) [this.#partial, this.#cut, this.#returned] = ['', 0, false];
      this.#extend(part);
    }
  }

  #extend(text: string): void {
    const room = maxTextLength - this.#partial.length;
    this.#partial += text.length > room ? text.slice(0, room) : text;
    this.#cut += Math.max(0, text.length - room);
  }

  #finish(lines: string[]): void {
    const line = cleanText(this.#cut > 0 ? markCut(this.#partial, this.#cut) : this.#partial.trimEnd());
    // A file may begin with a byte order mark.
    if (line !== '') lines.push(line.charCodeAt(0) === 0xfeff ? line.slice(1) : line);
    this.#partial = '';
    this.#cut = 0;
    this.#returned = false;
  }
}
