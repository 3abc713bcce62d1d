import type { Binding } from './keys.ts';
import type { Input } from './terminal/input.ts';
import type { Field } from './text/field.ts';

/** Whatever has the keyboard. One key may change it for the next, so each part is asked anew. */
type Keyboard = {
  field(): Field | undefined;
  bindings(): readonly Binding[];
  warn(text: string): void;
  refresh(): void;
};

/** Keys that arrive together are taken as typed only up to this many; more is a paste that was not marked. */
const longestBurst = 3;
const pasteIgnored = 'Pasted text is ignored here. Press / first to paste a filter.';

/** A key that may have been pasted never writes, answers a dialog or quits. */
function needsTyping({ writes, group, name }: Binding, key: string): boolean {
  return key !== 'ctrl-c' && key !== 'esc' && (writes || group === 'Dialogs' || name === 'quit');
}

function press(keyboard: Keyboard, key: string, isTyped: boolean): void {
  if (keyboard.field()?.press(key)) return;
  const binding = keyboard.bindings().find(({ keys }) => keys.includes(key));
  if (!binding || (!isTyped && needsTyping(binding, key))) return;
  binding.run(key);
  // The next key of a burst must find the views up to date.
  if (!isTyped) keyboard.refresh();
}

function pressTogether(keyboard: Keyboard, keys: readonly string[]): void {
  const isHeldKey = keys.every((key) => key === keys[0]);
  if (keyboard.field() || keys[0] === '/') {
    // It is text as far as the end of its first line. Whatever follows would be taken as keys.
    const end = keys.findIndex((key) => key === 'enter' || key === 'esc');
    for (const key of end < 0 ? keys : keys.slice(0, end + 1)) {
      if (key === '/' || keyboard.field()) press(keyboard, key, false);
    }
  } else if (isHeldKey || keys.length <= longestBurst) for (const key of keys) press(keyboard, key, false);
  else keyboard.warn(pasteIgnored);
}

export function dispatch(input: Input, keyboard: Keyboard): void {
  const field = keyboard.field();
  if (input.kind === 'key') press(keyboard, input.key, true);
  else if (input.kind === 'burst') pressTogether(keyboard, input.keys);
  else if (field) field.insert(input.text.trim());
  else keyboard.warn(pasteIgnored);
  keyboard.refresh();
}
