import type { Handlers } from '../keys.ts';
import { type Line, type Size, styled } from '../text/line.ts';
import type { Content, Page } from './pane.ts';
import { Scroller } from './scroller.ts';

/** A page to read and scroll. Its text is made anew for each frame, so it stays live. */
export class TextPage implements Page {
  readonly #scroller = new Scroller();

  constructor(
    private readonly title: string,
    private readonly text: (width: number) => readonly Line[],
    private readonly actions: () => Handlers = () => ({}),
  ) {}

  draw({ width, height }: Size): Content {
    const lines = this.#scroller.window(this.text(width), height);
    return { title: [styled('title', this.title)], lines, status: this.#scroller.status };
  }

  handlers(): Handlers {
    return { ...this.#scroller.handlers(), ...this.actions() };
  }
}
