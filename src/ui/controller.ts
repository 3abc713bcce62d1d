import { describeError, exitCodes } from '../errors.ts';
import { readOnlyRefusal } from '../operations/gate.ts';
import type { Session } from '../session.ts';
import { type Style, type StyledText, styled } from '../text/styled.ts';
import { type Binding, bind, whereItWorks } from './bindings.ts';
import { Changes } from './changes.ts';
import { Menu } from './dialogs/menu.ts';
import { dispatch } from './dispatch.ts';
import { messageLines } from './footer.ts';
import type { Handlers, KeyName } from './keys.ts';
import { fitViews, type Layout } from './layout.ts';
import { paletteEntries } from './palette/entries.ts';
import { Palette } from './palette/palette.ts';
import type { Input } from './terminal/input.ts';
import type { Size } from './text/line.ts';
import type { Change, Dialog, Outcome, Prompt, Tour } from './view.ts';
import { type ScreenServices, Workspace } from './workspace.ts';

export type Contexts = { readonly names: readonly string[]; open(name: string): Promise<Session> };

export type ControllerOptions = {
  readonly startOnWorkers?: boolean;
  readonly contexts?: Contexts;
  readonly tour?: Tour;
};

/** What the screen needs from the terminal and the process around it. */
export type Host = {
  size(): Size;
  finish(exitCode: number): void;
  suspend(): void;
  copy(text: string): void;
};

/** New log lines and progress are painted this often at most. Keys are painted at once. */
const batchMs = 250;
const messageMs = 8000;
const quittingNotice = 'Quitting once the work in hand has ended. Ctrl-C leaves at once.';

/** Routes keys to the views, runs their updates, and holds the dialog, the prompt and the writes under way. */
export class Controller {
  readonly changes: Changes = new Changes((change, outcome) => this.#onChangeEnd(change, outcome));
  /** Everything that the next frame is drawn from. Each refresh makes a new one. */
  layout!: Layout;
  #workspace: Workspace;
  #dialog: Dialog | null = null;
  #prompt: Prompt | null = null;
  #message: { readonly text: StyledText; readonly until: number } | null = null;
  /** Set while quitting waits for a write to reach a safe end. */
  #quitCode: number | null = null;
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;
  readonly #listeners = new Set<() => void>();

  constructor(
    session: Session,
    private readonly host: Host,
    private readonly options: ControllerOptions,
  ) {
    this.#workspace = this.#openWorkspace(session);
    this.refresh();
  }

  get session(): Session {
    return this.#workspace.session;
  }

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  readonly handleInput = (input: Input): void => {
    this.#message = null;
    dispatch(input, {
      field: () => (this.#prompt ?? this.#dialog)?.field,
      bindings: () => this.#bindings(),
      isModal: () => Boolean(this.#prompt ?? this.#dialog),
      warn: (text) => this.#say(text, 'warning'),
      refresh: this.refresh,
    });
  };

  /** Updates the views, then asks for a frame. */
  readonly refresh = (): void => {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#isClosed) return;
    const [workspace, dialog] = [this.#workspace, this.#dialog];
    const background = [...this.changes.running].findLast((change) => change !== dialog);
    const size = this.host.size();
    const said = this.#message && performance.now() < this.#message.until ? this.#message.text : null;
    const notice = this.#quitCode === null ? said : styled('warning', quittingNotice);
    const message = messageLines(this.#prompt ? null : notice, size);
    const fitted = fitViews(workspace, { dialog, background, footerRows: Math.max(1, message.length) }, size);
    const footer = {
      prompt: this.#prompt,
      message,
      bindings: this.#bindings(),
      dialog,
      isFrozen: workspace.isFrozen,
    };
    this.layout = { ...fitted, footer };
    for (const listener of this.#listeners) listener();
  };

  /** Writes under way are first brought to a safe end, unless the user insists. */
  quit(exitCode: number, insists: boolean): void {
    const { running } = this.changes;
    if (running.size === 0 || (insists && this.#quitCode !== null)) {
      this.host.finish(running.size > 0 ? exitCodes.interrupted : exitCode);
      return;
    }
    [this.#quitCode, this.#prompt, this.#dialog] = [exitCode, null, this.changes.latest ?? null];
    for (const change of running) change.stop?.();
    this.refresh();
  }

  close(): void {
    this.#isClosed = true;
    for (const change of this.changes.running) change.abandon?.();
    this.#showDialog(null);
    this.#workspace.close();
  }

  #openWorkspace(session: Session): Workspace {
    const services: ScreenServices = {
      tour: this.options.tour,
      showDialog: (dialog) => this.#showDialog(dialog),
      offerDialog: (dialog) => this.#offerDialog(dialog),
      ask: (prompt) => {
        this.#prompt = prompt;
      },
      say: (text, style) => this.#say(text, style),
      begin: (change) => this.#begin(change),
      copy: (text) => this.host.copy(text),
      refresh: this.refresh,
      refreshSoon: () => {
        this.#timer ??= setTimeout(this.refresh, batchMs).unref();
      },
    };
    return new Workspace(session, services, this.changes, this.options.startOnWorkers ? 'workers' : 'services');
  }

  /** A prompt has the keys, else a dialog, else the pane in focus and then the screen as a whole. */
  #bindings(): Binding[] {
    const { latest, running } = this.changes;
    const always: Handlers = {
      quit: (key) => this.quit(exitCodes.done, key === 'ctrl-c'),
      suspend: () =>
        running.size > 0
          ? this.#say('A change is running, and would stall if suspended.', 'warning')
          : this.host.suspend(),
    };
    if (this.#prompt) return bind({ ...this.#promptHandlers(this.#prompt), ...always });
    if (this.#dialog) return bind({ ...this.#dialog.handlers(), ...always });
    const { context } = this.session.settings;
    const names = this.options.contexts?.names ?? [];
    const handlers = this.#workspace.handlers();
    const bindings = bind({
      progress: latest && { hint: running.size > 0 ? 'progress' : '', run: () => this.#showChange(latest) },
      undo: this.changes.undo && { hint: '', run: this.changes.undo },
      context: names.some((name) => name !== context) && (() => this.#askContext(names)),
      palette: () => this.#openPalette(),
      ...handlers,
      ...(handlers.restart &&
        this.changes.rolling.length > 0 && { restart: { refusal: 'A restart is running. Press o to see it.' } }),
      ...always,
    });
    return this.#withoutWrites(bindings);
  }

  /** Under --read-only and in the past, a write is not offered, and its key says why. */
  #withoutWrites(bindings: Binding[]): Binding[] {
    const { session, past } = this.#workspace;
    const mode = session.isReplay ? 'this is a recording' : readOnlyRefusal;
    const reason = session.settings.readOnly ? mode : past && 'this is the past; press 0 to return to now';
    if (!reason) return bindings;
    return bindings.map((one) => (one.writes ? { ...one, hint: '', refusal: `Refused: ${reason}.` } : one));
  }

  #openPalette(): void {
    const { screen, navigation, fleet } = this.#workspace;
    const entries = paletteEntries({
      screen,
      navigation,
      fleet,
      bindings: this.#bindings(),
      bind: (handlers) => this.#withoutWrites(bind(handlers)),
      press: (name) => this.#press(name),
    });
    this.#showDialog(new Palette(screen, entries));
  }

  /** Does what the key of this name does, on the screen as it is now. */
  #press(name: KeyName): void {
    this.refresh();
    const binding = this.#bindings().find((one) => one.name === name);
    if (binding && !binding.refusal) binding.run(binding.keys[0] ?? '');
    else this.#say(binding?.refusal ?? `Not here: ${whereItWorks(name) ?? 'it has nothing to work on'}.`, 'warning');
  }

  #promptHandlers({ field, accept, cancel }: Prompt): Handlers {
    const closeThen = (then?: (text: string) => void) => (): void => {
      this.#prompt = null;
      then?.(field.text);
    };
    return { open: closeThen(accept), cancel: closeThen(cancel) };
  }

  #say(text: string, style: Style): void {
    this.#message = { text: styled(style, text), until: performance.now() + messageMs };
    this.refresh();
  }

  #showDialog(dialog: Dialog | null): void {
    this.#dialog?.close?.();
    this.#dialog = dialog;
  }

  /** The dialog of a write may offer more writes, so it is shown only in the present. */
  #showChange(dialog: Dialog): void {
    this.#workspace.time.toPresent();
    this.#showDialog(dialog);
  }

  #offerDialog(dialog: Dialog): void {
    if (!this.#prompt && !this.#dialog) this.#showChange(dialog);
  }

  /** A frozen screen would hide the write's effect, and marks left behind would steer the next one. */
  #begin(change: Change): void {
    this.changes.add(change);
    this.#workspace.navigation.page.unmark?.();
    this.#workspace.setFrozen(false);
    this.#showDialog(change);
  }

  #onChangeEnd(change: Change, { exitCode, lines }: Outcome): void {
    if (this.#quitCode !== null) {
      this.#quitCode ||= exitCode;
      if (this.changes.running.size === 0) this.host.finish(this.#quitCode);
    } else if (this.#dialog !== change) {
      if (exitCode !== exitCodes.done) this.#offerDialog(change);
      this.#say(
        `${change.undo ? 'Press u to undo. ' : ''}${lines[0] ?? ''}`,
        exitCode === exitCodes.done ? 'good' : 'bad',
      );
    }
    this.refresh();
  }

  #askContext(names: readonly string[]): void {
    const { context } = this.session.settings;
    const choices = names.map((name) => ({
      label: name,
      note: name === context ? 'in use' : '',
      run: () => void this.#switchTo(name),
    }));
    const current = Math.max(0, names.indexOf(context ?? ''));
    this.#showDialog(new Menu(this.#workspace.screen, 'Switch to context', choices, current));
  }

  async #switchTo(name: string): Promise<void> {
    if (!this.options.contexts || name === this.session.settings.context) return;
    try {
      const session = await this.options.contexts.open(name);
      if (this.#isClosed || this.changes.running.size > 0) {
        session.close();
        this.#say('A change is still running here. Switch when it has ended.', 'warning');
        return;
      }
      this.#showDialog(null);
      this.#workspace.close();
      this.changes.undo = undefined;
      [this.#workspace, this.#prompt] = [this.#openWorkspace(session), null];
      this.refresh();
    } catch (error) {
      this.#say(describeError(error), 'bad');
    }
  }
}
