import { exitCodes } from '../errors.ts';
import { readOnlyRefusal } from '../operations/gate.ts';
import type { Controller } from './controller.ts';
import { type Binding, bind, type Handlers } from './keys.ts';
import type { Prompt } from './panes/pane.ts';
import type { Input } from './terminal/input.ts';

/* Who gets a key: a prompt, else a dialog, else the pane in focus and then the screen as a whole. */

/** Keys that arrive together are taken as typed only up to this many; more is a paste that was not marked. */
const longestBurst = 3;

export function activeBindings(ui: Controller): Binding[] {
  const always: Handlers = {
    quit: (key) => ui.quit(exitCodes.done, key === 'ctrl-c'),
    suspend: () =>
      ui.changes.running.size > 0
        ? ui.say('A change is running, and would stall if suspended.', 'warning')
        : ui.host.suspend(),
  };
  if (ui.prompt) return bind({ ...promptHandlers(ui, ui.prompt), ...always });
  if (ui.dialog) return bind({ ...ui.dialog.handlers(), ...always });
  return bind({ ...ui.handlers(), ...(ui.focus === 'logs' ? ui.logPane : ui.page).handlers(), ...always });
}

function promptHandlers(ui: Controller, prompt: Prompt): Handlers {
  const closeThen = (then: () => void) => (): void => {
    ui.prompt = null;
    then();
  };
  return { open: closeThen(() => prompt.accept?.(prompt.field.text)), cancel: closeThen(() => prompt.cancel?.()) };
}

/** Writes that this session refuses are not offered, but their keys say why. */
export function isRefused(ui: Controller, { group, writes }: Binding): boolean {
  return Boolean(writes) && group === 'Actions' && ui.session.settings.readOnly && !ui.dialog;
}

function press(ui: Controller, key: string, isTyped: boolean): void {
  if ((ui.prompt ?? ui.dialog)?.field?.press(key)) return;
  const binding = activeBindings(ui).find(({ keys }) => keys.includes(key));
  if (!binding) return;
  if (
    !isTyped &&
    key !== 'ctrl-c' &&
    (binding.writes || binding.group === 'Dialogs' || binding.name === 'quit') &&
    key !== 'esc'
  )
    return;
  if (isRefused(ui, binding)) ui.say(`Refused: ${readOnlyRefusal}.`, 'warning');
  else binding.run(key);
}

function pressTogether(ui: Controller, keys: readonly string[]): void {
  const isHeldKey = keys.every((key) => key === keys[0]);
  if (ui.prompt || ui.dialog?.field || keys[0] === '/') {
    // It is text as far as the end of its first line. Whatever follows would be taken as keys.
    const end = keys.findIndex((key) => key === 'enter' || key === 'esc');
    for (const key of end < 0 ? keys : keys.slice(0, end + 1)) {
      if (key === '/' || ui.prompt || ui.dialog?.field) press(ui, key, false);
    }
  } else if (isHeldKey || keys.length <= longestBurst) for (const key of keys) press(ui, key, false);
  else ui.say(pasteIgnored, 'warning');
}

const pasteIgnored = 'Pasted text is ignored here. Press / first to paste a filter.';

export function handleInput(ui: Controller, input: Input): void {
  ui.clearMessage();
  const field = (ui.prompt ?? ui.dialog)?.field;
  if (input.kind === 'key') press(ui, input.key, true);
  else if (input.kind === 'burst') pressTogether(ui, input.keys);
  else if (field) field.insert(input.text.trim());
  else ui.say(pasteIgnored, 'warning');
  ui.redraw();
}
