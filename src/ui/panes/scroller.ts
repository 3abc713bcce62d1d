import { formatCount } from '../../text/format.ts';
import { type Handlers, moveHandlers } from '../keys.ts';
import { type Line, muted } from '../text/line.ts';
import { clamp } from './pane.ts';

/** A window on more lines than fit. */
export class Scroller {
  #top = 0;
  #height = 1;
  #count = 0;

  /** `keep` is a line that must be in the window. */
  window<T>(lines: readonly T[], height: number, keep?: number): T[] {
    this.#height = Math.max(0, height);
    this.#count = lines.length;
    if (keep !== undefined) this.#top = clamp(this.#top, keep - this.#height + 1, keep);
    this.#top = clamp(this.#top, 0, lines.length - this.#height);
    return lines.slice(this.#top, this.#top + this.#height);
  }

  /** Nothing while all of it fits. */
  get status(): Line {
    if (this.#count <= this.#height) return [];
    const last = this.#top + this.#height;
    const arrows = `${this.#top > 0 ? '↑' : ''}${last < this.#count ? '↓' : ''}`;
    return [muted(`${arrows} ${formatCount(last)} of ${formatCount(this.#count)} lines`)];
  }

  handlers(): Handlers {
    return moveHandlers((by) => {
      this.#top = clamp(this.#top + by, 0, this.#count - this.#height);
    }, this.#height);
  }
}
