import { memoizeLast } from '../../columns/memoize.ts';
import { styled } from '../../text/styled.ts';
import type { Handlers } from '../keys.ts';
import { Scroller } from '../scroller.ts';
import type { Line, Size } from '../text/line.ts';
import type { Content, Page, ViewInput } from '../view.ts';

export type PageText = (width: number) => readonly Line[];

type Source = {
  /** Asked before each frame, so that the text stays live. */
  text(input: ViewInput): PageText;
  handlers?(): Handlers;
};

/** A page to read and scroll. */
export class TextPage implements Page {
  readonly #scroller = new Scroller();
  #text: PageText = () => [];

  constructor(
    private readonly title: string,
    private readonly source: Source,
  ) {}

  update(input: ViewInput): void {
    this.#text = this.source.text(input);
  }

  fit({ width, height }: Size): void {
    this.#scroller.fit(this.#text(width), height);
  }

  draw(): Content {
    return { title: [styled('title', this.title)], lines: this.#scroller.visible, status: this.#scroller.status };
  }

  handlers(): Handlers {
    return { ...this.#scroller.handlers(), ...this.source.handlers?.() };
  }
}

/** A page whose text changes only with the width. */
export function fixedPage(title: string, text: PageText, handlers: Handlers = {}): Page {
  const wrapped = memoizeLast(text);
  return new TextPage(title, { text: () => wrapped, handlers: () => handlers });
}
