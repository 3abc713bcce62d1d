import { type Key, useInput, useStdin } from 'ink';
import { useCallback, useRef } from 'react';

export type Input =
  /** A character, or a name such as "enter" or "ctrl-s". */
  | { readonly kind: 'key'; readonly key: string }
  /** Several characters in one read: keys held down or sent over a slow link, or a paste that was not marked. */
  | { readonly kind: 'burst'; readonly keys: readonly string[] }
  | { readonly kind: 'paste'; readonly text: string };

/** Ink reports the Backspace key as `delete`. */
const namedKeys: readonly (readonly [keyof Key, string])[] = [
  ['upArrow', 'up'],
  ['downArrow', 'down'],
  ['leftArrow', 'left'],
  ['rightArrow', 'right'],
  ['pageUp', 'pgup'],
  ['pageDown', 'pgdn'],
  ['home', 'home'],
  ['end', 'end'],
  ['return', 'enter'],
  ['escape', 'esc'],
  ['tab', 'tab'],
  ['backspace', 'backspace'],
  ['delete', 'backspace'],
];

const namedCharacters: Readonly<Record<string, string>> = {
  '\r': 'enter',
  '\n': 'enter',
  '\t': 'tab',
  '\b': 'backspace',
  '\x7f': 'backspace',
  ' ': 'space',
};

function nameOf(character: string): string {
  const code = character.charCodeAt(0);
  return namedCharacters[character] ?? (code < 32 ? `ctrl-${String.fromCharCode(code + 96)}` : character);
}

function decode(text: string, key: Key): Input | null {
  const name = namedKeys.find(([flag]) => key[flag])?.[1];
  if (name) return { kind: 'key', key: name };
  if (key.ctrl) return { kind: 'key', key: `ctrl-${text}` };
  // Esc and the next key, read together, look like that key with Alt.
  const keys = [...(key.meta ? ['esc'] : []), ...Array.from(text, nameOf)];
  if (keys.length > 1) return { kind: 'burst', keys };
  return keys[0] ? { kind: 'key', key: keys[0] } : null;
}

/** Ink 6 knows nothing of bracketed paste: it passes the marks on as text, without their first byte. */
export function useTerminalInput(handle: (input: Input) => void): void {
  const pasted = useRef<string | null>(null);
  const { isRawModeSupported } = useStdin();
  const onInput = useCallback(
    (text: string, key: Key): void => {
      if (text === '[200~') pasted.current = '';
      else if (text === '[201~') {
        handle({ kind: 'paste', text: pasted.current ?? '' });
        pasted.current = null;
      } else if (pasted.current === null || (key.ctrl && text === 'c')) {
        // Ctrl-C gets out of a paste whose end was lost.
        pasted.current = null;
        const input = decode(text, key);
        if (input) handle(input);
      } else if (pasted.current.length < 4096) pasted.current += text;
    },
    [handle],
  );
  // Without a keyboard the screen can still be watched, and a signal ends it.
  useInput(onInput, { isActive: isRawModeSupported === true });
}
