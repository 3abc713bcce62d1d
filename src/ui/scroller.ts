import { formatCount } from '../text/format.ts';
import { muted } from '../text/styled.ts';
import { type Handlers, moveHandlers } from './keys.ts';
import type { Line } from './text/line.ts';

export function clamp(value: number, lowest: number, highest: number): number {
  return Math.max(lowest, Math.min(highest, value));
}

/** A window on more rows than fit. */
export class Scroller<Row = Line> {
  #rows: readonly Row[] = [];
  #top = 0;
  #height = 1;

  /** `keep` is the index of a row that must be in the window. */
  fit(rows: readonly Row[], height: number, keep?: number): void {
    this.#rows = rows;
    this.#height = Math.max(0, height);
    if (keep !== undefined) this.#top = clamp(this.#top, keep - this.#height + 1, keep);
    this.#scroll(0);
  }

  get visible(): Row[] {
    return this.#rows.slice(this.#top, this.#top + this.#height);
  }

  /** Empty while all of it fits. */
  get status(): Line {
    const count = this.#rows.length;
    if (count <= this.#height) return [];
    const last = this.#top + this.#height;
    const arrows = `${this.#top > 0 ? '↑' : ''}${last < count ? '↓' : ''}`;
    return [muted(`${arrows} ${formatCount(last)} of ${formatCount(count)} lines`)];
  }

  handlers(): Handlers {
    return moveHandlers((by) => this.#scroll(by), this.#height);
  }

  #scroll(by: number): void {
    this.#top = clamp(this.#top + by, 0, this.#rows.length - this.#height);
  }
}
