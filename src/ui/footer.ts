import { muted, type StyledText, styled } from '../text/styled.ts';
import type { Binding } from './bindings.ts';
import type { KeyName } from './keys.ts';
import { clip, joinLines, type Line, lineWidth, type Size, spread, wrap } from './text/line.ts';
import type { Dialog, Prompt } from './view.ts';

export type FooterState = {
  readonly prompt: Prompt | null;
  /** Wrapped by `messageLines`. */
  readonly message: readonly Line[];
  readonly bindings: readonly Binding[];
  readonly dialog: Dialog | null;
  readonly isFrozen: boolean;
};

const gap = '  ';

const keyGlyphs: Readonly<Record<string, string>> = { up: '↑', down: '↓', right: '←→' };

function hint({ keys: [key = ''], hint: word }: Binding): Line {
  return [styled('title', keyGlyphs[key] ?? (word === 'scale' ? '+-' : key)), muted(` ${word}`)];
}

const neededFirst: readonly KeyName[] = [
  'open',
  'restart',
  'retry',
  'delete',
  'promote',
  'next',
  'filter',
  'search',
  'logs',
  'now',
  'stepForward',
  'patterns',
  'hide',
  'save',
  'back',
  'scaleUp',
  'holdQueue',
  'workerLogs',
  'group',
  'nextError',
  'level',
  'details',
  'find',
  'stepBack',
];

/** The lower, the longer a hint keeps its place as the window narrows. Esc is known, unless it does more than go back. */
function need({ name, hint: word }: Binding): number {
  if (name === 'back' && word !== 'back') return 0;
  return neededFirst.includes(name) ? neededFirst.indexOf(name) : neededFirst.length;
}

/** As many hints as fit, with the palette, help, quit and the way out of a frozen screen always at the right. */
function hintLine({ bindings, dialog, isFrozen }: FooterState, width: number): Line {
  const offered = bindings.filter(({ name, hint: word }) => word && (name !== 'palette' || width >= 40));
  const isFixed = ({ name }: Binding): boolean =>
    ['palette', 'help', 'quit'].includes(name) || (name === 'pause' && isFrozen);
  // In a field, "q" is text.
  const right = dialog?.field ? [] : joinLines(offered.filter(isFixed).map(hint), gap);
  let room = width - (dialog ? 0 : lineWidth(right));
  const others = offered.filter((binding) => !isFixed(binding));
  const fitting = new Set<Binding>();
  for (const binding of dialog ? others : others.toSorted((a, b) => need(a) - need(b))) {
    room -= lineWidth(hint(binding)) + gap.length;
    if (room >= 0) fitting.add(binding);
  }
  const left = others.filter((binding) => fitting.has(binding)).map(hint);
  if (left.length === 0) return right;
  return room < lineWidth(right) && dialog ? joinLines(left, gap) : spread(joinLines(left, gap), right, width, 0);
}

function promptLine({ label, field, help, problem }: Prompt, width: number): Line {
  const typed = [styled('title', label), ...field.line(width - label.length)];
  const trouble = problem?.();
  return [...typed, '   ', trouble ? styled('bad', trouble) : muted(`${help}   (enter accepts, esc cancels)`)];
}

/** A long message takes up to three rows, so that a narrow window does not cut off a reason. */
export function messageLines(message: StyledText | null, { width, height }: Size): Line[] {
  return message === null ? [] : wrap([message], width - 2, height >= 16 ? 3 : 1);
}

/** The last rows: what is being typed, else a message, else the keys on offer. */
export function footerLines(state: FooterState, fullWidth: number): Line[] {
  const width = fullWidth - 2;
  const { prompt, message } = state;
  const lines = prompt ? [promptLine(prompt, width)] : message.length > 0 ? message : [hintLine(state, width)];
  return lines.map((line) => [' ', ...clip(line, width)]);
}
