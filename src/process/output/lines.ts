import { StringDecoder } from 'node:string_decoder';
import { cleanText, markCut, maxTextLength } from '../../text/clean.ts';

/** Turns a program's output into cleaned lines. A longer line than the limit is cut, and says so. */
export class LineSplitter {
  readonly #decoder = new StringDecoder();
  #partial = '';
  #cut = 0;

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
    const room = maxTextLength - this.#partial.length;
    this.#partial += text.length > room ? text.slice(0, room) : text;
    this.#cut += Math.max(0, text.length - room);
  }

  #finish(lines: string[]): void {
    const line = cleanText(this.#cut > 0 ? markCut(this.#partial, this.#cut) : this.#partial.trimEnd());
    if (line !== '') lines.push(line);
    this.#partial = '';
    this.#cut = 0;
  }
}
