import { type Binding, whyNotHere } from './bindings.ts';
import type { Input } from './terminal/input.ts';
import type { Field } from './text/field.ts';

/** Whatever has the keyboard. One key may change it for the next, so each part is asked anew. */
type Keyboard = {
  field(): Field | undefined;
  bindings(): readonly Binding[];
  /** A dialog or a prompt shows its own keys, so a stray one needs no explaining. */
  isModal(): boolean;
  warn(text: string): void;
  refresh(): void;
};

/** Keys that arrive together are taken as typed only up to this many; more is a paste that was not marked. */
const longestBurst = 3;
/** The keys that open a line of text. */
const textKeys = ['/', ':', 'F'];
const pasteIgnored = 'Pasted text is ignored here. Press / first to paste a filter.';

/** A key that may have been pasted never writes, answers a dialog or quits. */
function needsTyping({ writes, group, name }: Binding, key: string): boolean {
  return key !== 'ctrl-c' && key !== 'esc' && (writes || group === 'Dialogs' || name === 'quit');
}

function press(keyboard: Keyboard, key: string, isTyped: boolean): void {
  if (keyboard.field()?.press(key)) return;
  const binding = keyboard.bindings().find(({ keys }) => keys.includes(key));
  const refusal = binding ? binding.refusal : isTyped && !keyboard.isModal() && whyNotHere(key);
  if (refusal) keyboard.warn(refusal);
  if (!binding || refusal || (!isTyped && needsTyping(binding, key))) return;
  binding.run(key);
  // The next key of a burst must find the views up to date.
  if (!isTyped) keyboard.refresh();
}

function pressTogether(keyboard: Keyboard, keys: readonly string[]): void {
  const isHeldKey = keys.every((key) => key === keys[0]);
  if (keyboard.field() || textKeys.includes(keys[0] ?? '')) {
    // It is text as far as the end of its first line. Whatever follows would be taken as keys.
    const end = keys.findIndex((key) => key === 'enter' || key === 'esc');
    for (const [at, key] of (end < 0 ? keys : keys.slice(0, end + 1)).entries()) {
      if (at === 0 || keyboard.field()) press(keyboard, key, false);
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
