import { styled } from '../../text/styled.ts';
import type { Handlers } from '../keys.ts';
import { clamp } from '../scroller.ts';
import { joinLines, type Line } from '../text/line.ts';

/** A row of choices. It starts on the first, which is always the harmless one. */
export class Buttons<Label extends string> {
  #cursor = 0;

  constructor(private readonly labels: readonly Label[]) {}

  line(): Line {
    const button = (label: string, at: number): Line =>
      at === this.#cursor ? [styled('selected', `> ${label} <`)] : [`  ${label}  `];
    return joinLines(this.labels.map(button), ' ');
  }

  handlers(choose: (label: Label) => void): Handlers {
    const move = (by: number): void => {
      this.#cursor = clamp(this.#cursor + by, 0, this.labels.length - 1);
    };
    return {
      previous: () => move(-1),
      next: { hint: 'select', run: () => move(1) },
      choose: () => choose(this.labels[this.#cursor] as Label),
    };
  }
}
