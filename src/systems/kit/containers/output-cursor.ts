import { getOrAdd } from '../../../collections.ts';
import { LineSplitter } from '../../../process/output/lines.ts';
import type { OutputStream } from './runtime.ts';

/** `time` is on the keeper's clock, with fractions of a millisecond. The text of a blank line is empty. */
export type StampedLine = { readonly time: number; readonly text: string; readonly isStderr: boolean };

const stampPattern = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d+)?(Z|[+-]\d\d:\d\d) /;
const longestStamp = 40;

/** Splits one of a container's two outputs. A line with no time is the keeper's own remark, and is left out. */
class StampedLines {
  readonly #splitter = new LineSplitter();
  /** The start of the line, until its time has been read. */
  #head = '';
  #time: number | null = null;
  #stamp = '';

  constructor(private readonly isStderr: boolean) {}

  push(text: string): StampedLine[] {
    const lines: StampedLine[] = [];
    const parts = text.split('\n');
    for (const [at, part] of parts.entries()) {
      const ends = at < parts.length - 1;
      const rest = this.#time === null ? this.#takeStamp(part, ends) : part;
      if (!ends) this.#splitter.push(rest);
      else {
        const [line = ''] = this.#splitter.push(`${rest}\n`);
        // On a terminal, Docker repeats the time after each 16 kB of a line.
        if (this.#time)
          lines.push({ time: this.#time, text: line.replaceAll(this.#stamp, ''), isStderr: this.isStderr });
        this.#time = null;
      }
    }
    return lines;
  }

  #takeStamp(part: string, ends: boolean): string {
    const head = this.#head + part;
    const [stamp, seconds, fraction = 0, zone] = stampPattern.exec(head) ?? [];
    this.#head = stamp || ends || head.length > longestStamp ? '' : head;
    if (stamp) [this.#stamp, this.#time] = [stamp, Date.parse(`${seconds}${zone}`) + Number(fraction) * 1000];
    else if (head.length > longestStamp) this.#time = 0;
    return stamp ? head.slice(stamp.length) : '';
  }
}

/** How far a container's output has been read. Keepers resume by the second, so what they repeat is left out here. */
export class OutputCursor {
  #time = 0;
  /** How many lines had that very time. */
  #ties = 0;

  get sinceSec(): number | undefined {
    return this.#time > 0 ? Math.floor(this.#time / 1000) : undefined;
  }

  /** Gives the new lines, in batches as they come. */
  async *read(streams: AsyncIterable<OutputStream>): AsyncGenerator<StampedLine[]> {
    for await (const stream of streams) {
      const seenUntil = this.#time;
      let ties = this.#ties;
      const isNew = ({ time }: StampedLine): boolean => {
        if (time < seenUntil || (time === seenUntil && ties-- > 0)) return false;
        if (time > this.#time) [this.#time, this.#ties] = [time, 0];
        if (time === this.#time) this.#ties++;
        return true;
      };
      const outputs = new Map<boolean, StampedLines>();
      for await (const { text, isStderr = false } of stream) {
        yield getOrAdd(outputs, isStderr, () => new StampedLines(isStderr))
          .push(text)
          .filter(isNew);
      }
      yield [...outputs.values()].flatMap((output) => output.push('\n')).filter(isNew);
    }
  }
}
