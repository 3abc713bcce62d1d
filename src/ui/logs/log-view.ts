import { describeError } from '../../errors.ts';
import { type LogQuery, parseTerms } from '../../logs/filter.ts';
import { LogSearch } from '../../logs/search.ts';
import { type LogEntry, levelNames, levels } from '../../model/log-entry.ts';
import { formatClock, formatCount, plural } from '../../text/format.ts';
import { muted, styled } from '../../text/styled.ts';
import { fixedPage } from '../details/text-page.ts';
import { Menu } from '../dialogs/menu.ts';
import { type Handlers, moveHandlers } from '../keys.ts';
import { paragraph } from '../text/blocks.ts';
import { Field } from '../text/field.ts';
import { joinLines, type Line } from '../text/line.ts';
import type { Area, Content, LogScope, Page, Screen, ViewInput } from '../view.ts';
import { EntryLayout } from './entry-lines.ts';
import { LogWindow } from './log-window.ts';
import { entryText, saveLogs, suggestFileName } from './save.ts';

/** How long the newest notice stands in the border. */
const noticeMs = 30_000;

/** The logs of the row at the cursor, below the table or on the whole screen. */
export class LogView implements Page {
  readonly #search: LogSearch;
  readonly #window: LogWindow;
  readonly #layout: EntryLayout;
  #filter = '';
  #level: number = levels.trace;
  #scope: LogScope | null;
  readonly #shows = { everything: false, wrap: false, times: true };
  #dividerAfter: number | undefined;
  #height = 1;
  #input!: ViewInput;
  #lines: Line[] = [];

  constructor(
    private readonly screen: Screen,
    scope: LogScope | null = null,
  ) {
    this.#scope = scope;
    this.#search = new LogSearch(screen.logs.store, screen.refresh);
    this.#window = new LogWindow(this.#search);
    this.#layout = new EntryLayout(this.#search);
  }

  close(): void {
    this.#search.close();
  }

  /** Takes the scope of the row at the cursor. */
  select(scope: LogScope | null): void {
    if (scope?.label !== this.#scope?.label) [this.#window.cursor, this.#shows.everything] = [null, false];
    this.#scope = scope;
  }

  update(input: ViewInput): void {
    this.#input = input;
    this.#search.update(this.#query());
  }

  fit({ width, height, isFocused }: Area): void {
    this.#height = height;
    const lines = this.#window.lines(height, this.#input.logEnd, (sequences) => this.#layOut(sequences, width));
    this.#lines = lines.length > 0 ? lines : paragraph(this.#whyEmpty(isFocused), width, 'muted').slice(0, height);
  }

  draw(): Content {
    const level = this.#level < levels.trace ? `  ${levelNames[this.#level - 1]} and worse` : '';
    const { first } = this.screen.logs.store;
    return {
      title: [
        styled('title', `Logs: ${this.#label()}`),
        styled('warning', `${this.#filter && `  /${this.#filter}/`}${level}`),
      ],
      corner: this.#corner(),
      lines: this.#lines,
      note: this.#note(),
      status: [styled(first > 0 ? 'warning' : 'muted', `${formatCount(first)} dropped`)],
    };
  }

  handlers(): Handlers {
    const { screen } = this;
    const window = this.#window;
    const entry = this.screen.logs.store.get(window.cursor ?? window.last ?? -1);
    const toggle = (name: 'everything' | 'wrap' | 'times') => (): void => {
      this.#shows[name] = !this.#shows[name];
    };
    return {
      ...moveHandlers((by) => window.move(by, this.#input.logEnd), this.#height),
      ...(this.#filter && { back: { hint: 'clear filter', run: () => this.#setFilter('') } }),
      search: () => this.#askFilter(),
      level: () => this.#askLevel(),
      everything: this.#scope !== null && {
        hint: this.#shows.everything ? 'this row only' : 'all',
        run: toggle('everything'),
      },
      follow: {
        hint: window.cursor === null ? 'hold' : 'follow',
        run: () => window.move(window.cursor === null ? -1 : Number.POSITIVE_INFINITY, this.#input.logEnd),
      },
      wrap: toggle('wrap'),
      times: toggle('times'),
      divider: () => {
        this.#dividerAfter = this.#search.before(this.#input.logEnd, 1)[0];
      },
      open:
        entry &&
        (() =>
          screen.open(
            fixedPage('Log entry', (width) => this.#layout.page(entry, width), {
              copy: { hint: 'copy', run: () => this.#copy(entry) },
            }),
          )),
      copy: entry && (() => this.#copy(entry)),
      save: () => this.#askFileName(suggestFileName(this.#label())),
    };
  }

  #narrowedTo(): LogScope | null {
    return this.#shows.everything ? null : this.#scope;
  }

  #label(): string {
    return this.#narrowedTo()?.label ?? 'all';
  }

  #query(): LogQuery {
    const { only, terms = [] } = this.#narrowedTo() ?? {};
    return { terms: [...terms, ...parseTerms(this.#filter)], level: this.#level, only };
  }

  #layOut(sequences: readonly number[], width: number): Line[][] {
    const { fleet } = this.#input;
    const only = this.#narrowedTo()?.only;
    const rows = this.#layout.lines(
      sequences.flatMap((sequence) => this.screen.logs.store.get(sequence) ?? []),
      sequences.indexOf(this.#window.cursor ?? -1),
      {
        width,
        rows: this.#shows.wrap ? this.#height : 1,
        times: this.#shows.times,
        serviceLabel: only?.services || only?.workers ? null : (name) => fleet.serviceLabel(name),
      },
    );
    const divided = rows[sequences.indexOf(this.#dividerAfter ?? -1)];
    if (divided && divided.length < this.#height) divided.push([styled('warning', '─'.repeat(width))]);
    return rows;
  }

  #corner(): Line {
    const { cursor, last } = this.#window;
    const isHeld = cursor !== null || Number.isFinite(this.#input.logEnd);
    const below = `${formatCount(this.#search.countFrom((last ?? -1) + 1))} below`;
    return [
      isHeld ? styled('warning', `HELD, ${below}`) : styled('good', 'FOLLOWING'),
      muted(this.#shows.wrap ? '  wrapped' : ''),
    ];
  }

  #note(): Line {
    const { count, done, error } = this.#search;
    if (error) return [styled('bad', error)];
    const { store, notices } = this.screen.logs;
    const notice = notices.at(-1);
    const kept = `${formatCount(count)} of ${plural(store.size, 'entry', 'entries')}${done ? ' match' : ' match so far'}`;
    const isNew = notice && count > 0 && Date.now() - notice.time < noticeMs;
    const told = isNew ? styled('warning', notice.text) : muted(`${plural(notices.length, 'notice')}: press i`);
    return joinLines([store.size > 0 ? [muted(kept)] : [], notice ? [told] : []], '   ');
  }

  #whyEmpty(isFocused: boolean): string {
    const { store, notices, isReady } = this.screen.logs;
    if (!isReady) return 'Reading the logs…';
    if (!this.#search.done) return 'Searching…';
    const told = notices.slice(-3).map(({ time, text }) => `${formatClock(time)}  ${text}`);
    if (store.size === 0) return ['No log entry has arrived.', ...told].join('\n');
    const others = this.#narrowedTo() ? ` ${isFocused ? 'Press' : 'Press l, then'} a for the logs of everything.` : '';
    if (this.#filter || this.#level < levels.trace) return `No log entry matches the filter.${others}`;
    return `No logs from ${this.#label()} yet.${others}`;
  }

  #setFilter(text: string): void {
    this.#filter = text;
    this.#window.cursor = null;
  }

  #askFilter(): void {
    const before = this.#filter;
    this.screen.ask({
      label: '/',
      field: new Field(before, (text) => this.#setFilter(text)),
      help: 'regex  !regex  service:regex  !host:regex  pool:regex',
      problem: () => this.#search.error,
      cancel: () => this.#setFilter(before),
    });
  }

  #askLevel(): void {
    const choices = levelNames.map((label) => ({
      label,
      run: (): void => {
        this.#level = levels[label];
        this.#window.cursor = null;
      },
    }));
    this.screen.showDialog(new Menu(this.screen, 'Lowest level shown', choices, this.#level - 1));
  }

  #askFileName(suggested: string): void {
    const { screen } = this;
    screen.ask({
      label: 'Save to: ',
      field: new Field(suggested),
      help: 'a new file; none is overwritten',
      accept: (path) =>
        void saveLogs(this.screen.logs.store, this.#query(), path.trim()).then(
          (result) => screen.say(result, 'good'),
          (error) => screen.say(describeError(error), 'bad'),
        ),
    });
  }

  #copy(entry: LogEntry): void {
    this.screen.copy(entryText(entry).trimEnd());
    this.screen.say('Sent to the clipboard, if this terminal allows that.', 'good');
  }
}
