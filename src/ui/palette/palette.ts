import { muted, styled } from '../../text/styled.ts';
import { type Handlers, moveHandlers } from '../keys.ts';
import { clamp, Scroller } from '../scroller.ts';
import { Field } from '../text/field.ts';
import { type Line, pad, type Size, spread } from '../text/line.ts';
import type { Content, Dialog, Screen } from '../view.ts';

export type PaletteEntry = {
  readonly label: string;
  /** Shown after the label, and searched with it. */
  readonly note: string;
  /** The key that does the same. */
  readonly key?: string;
  /** It cannot work here, so it comes last, and choosing it says why. */
  readonly isRefused?: boolean;
  /** It leads to a write or quits, so pasted text never chooses it. */
  readonly needsTyping?: boolean;
  run(): void;
};

const listedRows = 9;

/** Finds anything by name: a line of text, and what matches it. */
export class Palette implements Dialog {
  readonly field: Field = new Field('', (text) => {
    [this.#entries, this.#cursor] = [this.find(text), 0];
  });
  readonly #scroller = new Scroller<PaletteEntry>();
  #entries: readonly PaletteEntry[];
  #cursor = 0;
  #size: Size = { width: 1, height: 1 };

  constructor(
    private readonly screen: Screen,
    private readonly find: (text: string) => readonly PaletteEntry[],
  ) {
    this.#entries = find('');
  }

  fit({ width, height }: Size): void {
    this.#size = { width, height: Math.min(listedRows, height - 1) };
    this.#scroller.fit(this.#entries, this.#size.height, this.#cursor);
  }

  draw(): Content {
    const { width, height } = this.#size;
    const { visible, status } = this.#scroller;
    const labelWidth = Math.min(Math.floor(width / 2), Math.max(20, ...visible.map(({ label }) => label.length)));
    const line = (entry: PaletteEntry): Line => {
      const isCurrent = entry === this.#entries[this.#cursor];
      const label = isCurrent ? styled('selected', entry.label) : entry.isRefused ? muted(entry.label) : entry.label;
      const left = [isCurrent ? styled('title', '> ') : '  ', ...pad([label], labelWidth), '  ', muted(entry.note)];
      return spread(left, [styled('title', entry.key ?? '')], width);
    };
    const rows = visible.length > 0 ? visible.map(line) : [[muted('  Nothing has that name.')]];
    return {
      title: [styled('title', 'Go to'), muted(' a view, action, service or queue')],
      // The height stays the same while the list changes.
      lines: [
        [styled('title', ': '), ...this.field.line(width - 2)],
        ...Array.from({ length: height }, (_, at) => rows[at] ?? []),
      ],
      status,
    };
  }

  handlers(): Handlers {
    const entry = this.#entries[this.#cursor];
    const close = (): void => this.screen.showDialog(null);
    const run = (): void => {
      close();
      entry?.run();
    };
    return {
      ...moveHandlers((by) => {
        this.#cursor = clamp(this.#cursor + by, 0, this.#entries.length - 1);
      }, listedRows),
      ...(entry && { [entry.needsTyping ? 'choose' : 'open']: { hint: 'choose', run } }),
      cancel: close,
    };
  }
}
