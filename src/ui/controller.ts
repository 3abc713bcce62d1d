import { describeError, exitCodes } from '../errors.ts';
import type { Session } from '../session.ts';
import { type Change, Changes, type Outcome } from './changes.ts';
import { helpPage } from './details/help.ts';
import { overviewPage } from './details/overview.ts';
import { Menu } from './dialogs/menu.ts';
import type { Handlers } from './keys.ts';
import { LogBook } from './logs/log-book.ts';
import { LogPane } from './logs/log-pane.ts';
import { ViewSnapshot } from './moment.ts';
import type { Dialog, Page, Prompt } from './panes/pane.ts';
import { type Span, styled } from './text/line.ts';
import type { Style } from './text/theme.ts';
import { type ViewName, viewNames, views } from './views.ts';

export type Contexts = { readonly names: readonly string[]; open(name: string): Promise<Session> };

export type ControllerOptions = { readonly startOnWorkers?: boolean; readonly contexts?: Contexts };

/** What the screen needs from the terminal and the process around it. */
export type Host = {
  finish(exitCode: number): void;
  suspend(): void;
  copy(text: string): void;
};

/** New log lines and progress are painted this often at most. Keys are painted at once. */
const batchMs = 250;
/** With more entries than this between two updates nobody can read along, so only the updates paint them. */
const floodEntries = 1000;
const messageMs = 8000;

/** The state of the screen, apart from what each page and dialog holds. */
export class Controller {
  session!: Session;
  moment!: ViewSnapshot;
  logs!: LogBook;
  logPane!: LogPane;
  view!: ViewName;
  readonly changes: Changes = new Changes((change, outcome) => this.#onChangeEnd(change, outcome));
  dialog: Dialog | null = null;
  prompt: Prompt | null = null;
  focus: 'page' | 'logs' = 'page';
  isZoomed = false;
  /** The user's choice of order, by a column's name. */
  sort: { readonly name: string; readonly reversed: boolean } | null = null;
  /** Set while quitting waits for a write to reach a safe end. */
  quitCode: number | null = null;
  /** Goes up whenever the screen is to be drawn again. */
  version = 0;

  /** Each view keeps its cursor and filter while another is shown. */
  #roots = new Map<ViewName, Page>();
  /** The pages opened on top of the view, each with the focus to go back to. */
  #opened: { readonly page: Page; readonly focus: 'page' | 'logs' }[] = [];
  #pausedAtEntry: number | null = null;
  #message: { readonly span: Span; readonly until: number } | null = null;
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;
  readonly #listeners = new Set<() => void>();

  constructor(
    session: Session,
    readonly host: Host,
    private readonly options: ControllerOptions,
  ) {
    this.#adopt(session);
  }

  get page(): Page {
    const top = this.#opened.at(-1)?.page ?? this.#roots.get(this.view) ?? views[this.view].page(this);
    if (this.#opened.length === 0) this.#roots.set(this.view, top);
    return top;
  }

  get isAtRoot(): boolean {
    return this.#opened.length === 0;
  }

  get isPaused(): boolean {
    return this.#pausedAtEntry !== null;
  }

  /** Log entries from this one on came after the pause. */
  get logEnd(): number {
    return this.#pausedAtEntry ?? Number.POSITIVE_INFINITY;
  }

  get message(): Span | null {
    return this.#message && performance.now() < this.#message.until ? this.#message.span : null;
  }

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  redraw(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.version++;
    for (const listener of this.#listeners) listener();
  }

  redrawSoon(): void {
    this.#timer ??= setTimeout(() => this.redraw(), batchMs).unref();
  }

  /** Shows a line in place of the hints, until the next key. */
  say(text: string, style: Style): void {
    this.#message = { span: styled(style, text), until: performance.now() + messageMs };
    this.redraw();
  }

  clearMessage(): void {
    this.#message = null;
  }

  push(page: Page): void {
    this.#opened.push({ page, focus: this.focus });
    this.focus = 'page';
  }

  replace(page: Page): void {
    this.#opened.pop();
    this.push(page);
  }

  closeDialog(): void {
    this.dialog = null;
  }

  /** Shows a confirmed write. A frozen screen would hide its effect, and marks left behind would steer the next one. */
  begin(change: Change): void {
    this.changes.add(change);
    this.page.unmark?.();
    this.dialog = change;
    if (this.isPaused) this.#togglePause();
  }

  /** Writes under way are first brought to a safe end, unless the user insists. */
  quit(exitCode: number, insists: boolean): void {
    const { running } = this.changes;
    if (running.size === 0 || (insists && this.quitCode !== null)) {
      this.host.finish(running.size > 0 ? exitCodes.interrupted : exitCode);
      return;
    }
    this.quitCode = exitCode;
    this.prompt = null;
    this.dialog = this.changes.latest ?? null;
    for (const change of running) change.stop?.();
    this.redraw();
  }

  /** The keys that work wherever no dialog or prompt has them. */
  handlers(): Handlers {
    const sharesScreen = this.page.wantedRows !== undefined;
    const { latest, running } = this.changes;
    const names = this.options.contexts?.names ?? [];
    const isOnLogs = this.focus === 'logs';
    const look = (focus: Controller['focus'], isZoomed: boolean) => (): void => {
      [this.focus, this.isZoomed] = [focus, isZoomed];
    };
    return {
      ...Object.fromEntries(viewNames.map((name) => [name, () => this.#show(name)])),
      back: isOnLogs || (this.isZoomed && this.isAtRoot) ? look('page', false) : !this.isAtRoot && (() => this.#pop()),
      logs: sharesScreen && !isOnLogs && look('logs', true),
      pane: sharesScreen && look(isOnLogs ? 'page' : 'logs', this.isZoomed),
      zoom: sharesScreen && look(this.focus, !this.isZoomed),
      pause: { hint: this.isPaused ? 'unfreeze' : 'freeze', run: () => this.#togglePause() },
      progress: latest && { hint: running.size > 0 ? 'progress' : '', run: () => (this.dialog = latest) },
      context: names.some((name) => name !== this.session.settings.context) && (() => this.#askContext(names)),
      overview: () => this.#pushOnce('overview', () => overviewPage(this)),
      help: () => this.#pushOnce('help', helpPage),
    };
  }

  close(): void {
    this.#isClosed = true;
    this.#listeners.clear();
    for (const change of this.changes.running) change.abandon?.();
    this.#release();
  }

  #adopt(session: Session): void {
    this.session = session;
    let [lastEnd, isFlooded] = [0, false];
    this.logs = new LogBook(session, () => this.isPaused || isFlooded || this.redrawSoon());
    this.logPane = new LogPane(this, this.logs);
    this.#roots = new Map();
    this.#pausedAtEntry = null;
    this.#show(this.options.startOnWorkers ? 'workers' : 'services');
    this.#takeMoment();
    session.fleet.subscribe(() => {
      isFlooded = this.logs.store.end - lastEnd > floodEntries;
      lastEnd = this.logs.store.end;
      if (!this.isPaused) this.#takeMoment();
      this.redraw();
    });
  }

  #release(): void {
    this.logPane.close();
    this.session.close();
  }

  #takeMoment(): void {
    const { snapshot, events, history } = this.session.fleet;
    this.moment = new ViewSnapshot(snapshot, events.entries, history);
  }

  #show(view: ViewName): void {
    this.view = view;
    this.#opened = [];
    if (this.focus === 'logs') [this.focus, this.isZoomed] = ['page', false];
  }

  #pop(): void {
    this.focus = this.#opened.pop()?.focus ?? 'page';
  }

  /** The key that opens such a page also closes it. */
  #pushOnce(name: string, make: () => Page): void {
    if (this.page.name === name) this.#pop();
    else this.push(Object.assign(make(), { name }));
  }

  #togglePause(): void {
    this.#pausedAtEntry = this.isPaused ? null : this.logs.store.end;
    if (!this.isPaused) this.#takeMoment();
  }

  #onChangeEnd(change: Change, { exitCode, lines }: Outcome): void {
    if (this.quitCode !== null) {
      this.quitCode ||= exitCode;
      if (this.changes.running.size === 0) this.host.finish(this.quitCode);
    } else if (this.dialog !== change) {
      if (exitCode !== exitCodes.done && !this.prompt) this.dialog ??= change;
      this.say(lines[0] ?? '', exitCode === exitCodes.done ? 'good' : 'bad');
    }
    this.redraw();
  }

  #askContext(names: readonly string[]): void {
    const { context } = this.session.settings;
    const choices = names.map((name) => ({
      label: name,
      note: name === context ? 'in use' : '',
      run: () => void this.#switchTo(name),
    }));
    this.dialog = new Menu(this, 'Switch to context', choices, Math.max(0, names.indexOf(context ?? '')));
  }

  async #switchTo(name: string): Promise<void> {
    if (!this.options.contexts || name === this.session.settings.context) return;
    try {
      const session = await this.options.contexts.open(name);
      if (this.#isClosed || this.changes.running.size > 0) {
        session.close();
        this.say('A change is still running here. Switch when it has ended.', 'warning');
        return;
      }
      this.#release();
      [this.dialog, this.prompt] = [null, null];
      this.#adopt(session);
      this.redraw();
    } catch (error) {
      this.say(describeError(error), 'bad');
    }
  }
}
