import type { Controller } from './controller.ts';
import { activeBindings, isRefused } from './dispatch.ts';
import type { Binding } from './keys.ts';
import type { Prompt } from './panes/pane.ts';
import { clip, joinLines, type Line, lineWidth, muted, spread, styled } from './text/line.ts';

const gap = '  ';

const keyGlyphs: Readonly<Record<string, string>> = { up: '↑', down: '↓', right: '←→' };

function hint({ keys: [key = ''], hint: word }: Binding): Line {
  return [styled('title', keyGlyphs[key] ?? (word === 'scale' ? '+-' : key)), muted(` ${word}`)];
}

/** As many hints as fit, with help, quit and the way out of a frozen screen always at the right. */
function hintLine(ui: Controller, width: number): Line {
  const offered = activeBindings(ui).filter((binding) => binding.hint && !isRefused(ui, binding));
  const isFixed = ({ name }: Binding): boolean =>
    name === 'help' || name === 'quit' || (name === 'pause' && ui.isPaused);
  // In a field, "q" is text.
  const right = ui.dialog?.field ? [] : joinLines(offered.filter(isFixed).map(hint), gap);
  const left: Line[] = [];
  let room = width - (ui.dialog ? 0 : lineWidth(right));
  for (const line of offered.filter((binding) => !isFixed(binding)).map(hint)) {
    room -= lineWidth(line) + gap.length;
    if (room >= 0) left.push(line);
  }
  if (left.length === 0) return right;
  return room < lineWidth(right) && ui.dialog ? joinLines(left, gap) : spread(joinLines(left, gap), right, width, 0);
}

function promptLine({ label, field, help, problem }: Prompt, width: number): Line {
  const typed = [styled('title', label), ...field.line(width - label.length)];
  const trouble = problem?.();
  return [...typed, '   ', trouble ? styled('bad', trouble) : muted(`${help}   (enter accepts, esc cancels)`)];
}

/** The last row: what is being typed, else a message, else the keys on offer. */
export function footerLine(ui: Controller, fullWidth: number): Line {
  const width = fullWidth - 2;
  const leaving =
    ui.quitCode === null ? null : styled('warning', 'Quitting once the work in hand has ended. Ctrl-C leaves at once.');
  const message = leaving ?? ui.message;
  return [' ', ...clip(ui.prompt ? promptLine(ui.prompt, width) : message ? [message] : hintLine(ui, width), width)];
}
