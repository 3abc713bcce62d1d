import { muted, styled } from '../../text/styled.ts';
import { type Handlers, moveHandlers } from '../keys.ts';
import { clamp, Scroller } from '../scroller.ts';
import type { Line, Size } from '../text/line.ts';
import type { Content, Dialog, Screen } from '../view.ts';

export type Choice = {
  readonly label: string;
  /** Shown after the label: what it does. */
  readonly note?: string;
  /** A key that also picks it, as in the sort menu. */
  readonly key?: string;
  run(): void;
};

/** One choice out of a list. */
export class Menu implements Dialog {
  readonly #scroller = new Scroller();

  constructor(
    private readonly screen: Screen,
    private readonly title: string,
    private readonly choices: readonly Choice[],
    private cursor = 0,
  ) {}

  fit({ height }: Size): void {
    const labelWidth = Math.max(...this.choices.map(({ label }) => label.length));
    const lines = this.choices.map(({ label, note, key }, index): Line => {
      const text = label.padEnd(labelWidth);
      const lead = index === this.cursor ? [styled('title', '> '), styled('selected', text)] : [`  ${text}`];
      return [...lead, '  ', styled('title', key ?? ''), muted(note ?? '')];
    });
    this.#scroller.fit(lines, height, this.cursor);
  }

  draw(): Content {
    return { title: [styled('title', this.title)], lines: this.#scroller.visible, status: this.#scroller.status };
  }

  handlers(): Handlers {
    const pick = (choice: Choice | undefined): void => {
      this.screen.showDialog(null);
      choice?.run();
    };
    return {
      ...moveHandlers((by) => {
        this.cursor = clamp(this.cursor + by, 0, this.choices.length - 1);
      }, 10),
      choose: () => pick(this.choices[this.cursor]),
      sortBy: (key) => pick(this.choices.find((choice) => choice.key === key)),
      cancel: () => pick(undefined),
    };
  }
}
