import { muted, type StyledText, styled } from '../text/styled.ts';
import type { Binding } from './keys.ts';
import { clip, joinLines, type Line, lineWidth, spread } from './text/line.ts';
import type { Dialog, Prompt } from './view.ts';

export type FooterState = {
  readonly prompt: Prompt | null;
  readonly message: StyledText | null;
  readonly bindings: readonly Binding[];
  readonly dialog: Dialog | null;
  readonly isFrozen: boolean;
};

const gap = '  ';

const keyGlyphs: Readonly<Record<string, string>> = { up: '↑', down: '↓', right: '←→' };

function hint({ keys: [key = ''], hint: word }: Binding): Line {
  return [styled('title', keyGlyphs[key] ?? (word === 'scale' ? '+-' : key)), muted(` ${word}`)];
}

/** As many hints as fit, with help, quit and the way out of a frozen screen always at the right. */
function hintLine({ bindings, dialog, isFrozen }: FooterState, width: number): Line {
  const offered = bindings.filter((binding) => binding.hint);
  const isFixed = ({ name }: Binding): boolean => name === 'help' || name === 'quit' || (name === 'pause' && isFrozen);
  // In a field, "q" is text.
  const right = dialog?.field ? [] : joinLines(offered.filter(isFixed).map(hint), gap);
  const left: Line[] = [];
  let room = width - (dialog ? 0 : lineWidth(right));
  for (const line of offered.filter((binding) => !isFixed(binding)).map(hint)) {
    room -= lineWidth(line) + gap.length;
    if (room >= 0) left.push(line);
  }
  if (left.length === 0) return right;
  return room < lineWidth(right) && dialog ? joinLines(left, gap) : spread(joinLines(left, gap), right, width, 0);
}

function promptLine({ label, field, help, problem }: Prompt, width: number): Line {
  const typed = [styled('title', label), ...field.line(width - label.length)];
  const trouble = problem?.();
  return [...typed, '   ', trouble ? styled('bad', trouble) : muted(`${help}   (enter accepts, esc cancels)`)];
}

/** The last row: what is being typed, else a message, else the keys on offer. */
export function footerLine(state: FooterState, fullWidth: number): Line {
  const width = fullWidth - 2;
  const { prompt, message } = state;
  return [' ', ...clip(prompt ? promptLine(prompt, width) : message ? [message] : hintLine(state, width), width)];
}
