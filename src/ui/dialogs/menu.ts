import type { Controller } from '../controller.ts';
import { type Handlers, moveHandlers } from '../keys.ts';
import { type Content, clamp, type Dialog } from '../panes/pane.ts';
import { Scroller } from '../panes/scroller.ts';
import { type Line, muted, type Size, styled } from '../text/line.ts';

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
    private readonly ui: Controller,
    private readonly title: string,
    private readonly choices: readonly Choice[],
    private cursor = 0,
  ) {}

  draw({ height }: Size): Content {
    const labelWidth = Math.max(...this.choices.map(({ label }) => label.length));
    const lines = this.choices.map(({ label, note, key }, index): Line => {
      const text = label.padEnd(labelWidth);
      const lead = index === this.cursor ? [styled('title', '> '), styled('selected', text)] : [`  ${text}`];
      return [...lead, '  ', styled('title', key ?? ''), muted(note ?? '')];
    });
    const shown = this.#scroller.window(lines, height, this.cursor);
    return { title: [styled('title', this.title)], lines: shown, status: this.#scroller.status };
  }

  handlers(): Handlers {
    const pick = (choice: Choice | undefined): void => {
      this.ui.closeDialog();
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
