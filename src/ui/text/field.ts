import { cleanName } from '../../text/clean.ts';
import { styled } from '../../text/styled.ts';
import { cellWidth, graphemes } from '../terminal/cells.ts';
import type { Line } from './line.ts';

const maxLength = 1000;

/** One line of text being typed. */
export class Field {
  #before: string;
  #after = '';

  constructor(
    text = '',
    private readonly onChange?: (text: string) => void,
  ) {
    this.#before = text;
  }

  get text(): string {
    return this.#before + this.#after;
  }

  insert(text: string): void {
    this.#set(this.#before + cleanName(text, 4 * maxLength).slice(0, maxLength - this.text.length), this.#after);
  }

  /** False for a key that does not edit. */
  press(key: string): boolean {
    const [before, after] = [this.#before, this.#after];
    const last = graphemes(before).at(-1) ?? '';
    const next = graphemes(after)[0] ?? '';
    const shorter = before.slice(0, before.length - last.length);
    if (key === 'space' || [...key].length === 1) this.insert(key === 'space' ? ' ' : key);
    else if (key === 'backspace') this.#set(shorter, after);
    else if (key === 'ctrl-u') this.#set('', after);
    else if (key === 'ctrl-w') this.#set(before.slice(0, before.trimEnd().lastIndexOf(' ') + 1), after);
    else if (key === 'left') this.#set(shorter, last + after);
    else if (key === 'right') this.#set(before + next, after.slice(next.length));
    else if (key === 'home') this.#set('', this.text);
    else if (key === 'end') this.#set(this.text, '');
    else return false;
    return true;
  }

  /** Scrolled so that the cursor is within `room` cells. */
  line(room: number): Line {
    const shown = graphemes(this.#before);
    for (let width = cellWidth(this.#before); width >= room && shown.length > 0; )
      width -= cellWidth(shown.shift() ?? '');
    const [under = ' '] = graphemes(this.#after);
    return [shown.join(''), styled('selected', under), this.#after.slice(under.length)];
  }

  #set(before: string, after: string): void {
    const changed = before + after !== this.text;
    this.#before = before;
    this.#after = after;
    if (changed) this.onChange?.(this.text);
  }
}
