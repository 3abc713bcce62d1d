import { isDeepStrictEqual } from 'node:util';
import { describeError } from '../../errors.ts';
import type { LogQuery } from '../../logs/filter.ts';
import { parseSince } from '../../logs/options.ts';
import type { LogPattern } from '../../logs/patterns.ts';
import { LogSearch } from '../../logs/search.ts';
import type { LogStore } from '../../logs/store.ts';
import { parseTerms } from '../../logs/terms.ts';
import { levelNames, levels } from '../../model/log-entry.ts';
import { formatClock, formatCount, plural } from '../../text/format.ts';
import { muted, styled } from '../../text/styled.ts';
import { Menu } from '../dialogs/menu.ts';
import { type Handlers, moveHandlers } from '../keys.ts';
import { TablePage } from '../tables/table-page.ts';
import { paragraph } from '../text/blocks.ts';
import { Field } from '../text/field.ts';
import { joinLines, type Line } from '../text/line.ts';
import type { Area, Content, LogScope, Page, Screen, ViewInput } from '../view.ts';
import { EntryLayout } from './entry-lines.ts';
import { entryPage } from './entry-page.ts';
import { histogramRows } from './histogram.ts';
import { LogWindow } from './log-window.ts';
import { HiddenPatterns, patternTable } from './patterns.ts';
import { askToSaveLogs, copyEntry } from './save.ts';
import { Timeline } from './timeline.ts';

/** With fewer rows than this there is no histogram. */
const shortestWithHistogram = 14;
/** How long the newest notice stands in the border. */
const noticeMs = 30_000;

/** The logs of the row at the cursor, below the table or on the whole screen. */
export class LogView implements Page {
  #store!: LogStore;
  #search!: LogSearch;
  #window!: LogWindow;
  #layout!: EntryLayout;
  readonly #hidden = new HiddenPatterns();
  #timeline!: Timeline;
  /** What the timeline has counted: the query, and why its terms are not in force. */
  #counted: unknown;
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
    this.#openStore();
  }

  close(): void {
    this.#search.close();
    this.#timeline.close();
  }

  /** Takes the scope of the row at the cursor. */
  select(scope: LogScope | null): void {
    if (scope?.label !== this.#scope?.label) [this.#window.cursor, this.#shows.everything] = [null, false];
    this.#scope = scope;
  }

  update(input: ViewInput): void {
    this.#input = input;
    if (this.#store !== this.screen.logs.store) {
      this.close();
      this.#openStore();
    }
    const query = this.#query();
    this.#search.update(query);
    if (isDeepStrictEqual(this.#counted, [query, this.#search.error])) return;
    this.#timeline.close();
    [this.#timeline, this.#counted] = [this.#newTimeline(), [query, this.#search.error]];
  }

  fit({ width, height, isFocused, isAlone }: Area): void {
    const { logEnd } = this.#input;
    const hasHistogram = isAlone && height >= shortestWithHistogram && width >= 50;
    this.#height = height - (hasHistogram ? histogramRows : 0);
    const lines = this.#window.lines(this.#height, logEnd, (sequences) => this.#layOut(sequences, width));
    if (lines.length === 0) this.#lines = paragraph(this.#whyEmpty(isFocused), width, 'muted').slice(0, height);
    else this.#lines = hasHistogram ? [...this.#timeline.lines(width, logEnd, this.#window.cursor), ...lines] : lines;
  }

  draw(): Content {
    const level = this.#level < levels.trace ? `  ${levelNames[this.#level - 1]} and worse` : '';
    const hidden = this.#hidden.count > 0 ? `  ${plural(this.#hidden.count, 'pattern')} hidden` : '';
    const { first } = this.#store;
    return {
      title: [
        styled('title', `Logs: ${this.#label()}`),
        styled('warning', `${this.#filter && `  /${this.#filter}/`}${level}${hidden}`),
      ],
      corner: this.#corner(),
      lines: this.#lines,
      note: this.#note(),
      status: first > 0 ? [styled('warning', `${formatCount(first)} dropped`)] : [],
    };
  }

  handlers(): Handlers {
    const { screen } = this;
    const window = this.#window;
    const entry = this.#store.get(window.cursor ?? window.last ?? -1);
    const toggle = (name: 'everything' | 'wrap' | 'times') => (): void => {
      this.#shows[name] = !this.#shows[name];
    };
    const toError = (direction: 1 | -1) => (): void =>
      this.#jumpTo(
        this.#timeline.nearestError(window.cursor ?? this.#input.logEnd, direction),
        `No ${direction > 0 ? 'later' : 'earlier'} error.`,
      );
    return {
      ...moveHandlers((by) => window.move(by, this.#input.logEnd), this.#height),
      ...(this.#hidden.count > 0 && { back: { hint: 'unhide', run: () => this.#hidden.set([]) } }),
      ...(this.#filter && { back: { hint: 'clear filter', run: () => this.#setFilter('') } }),
      search: () => this.#askFilter(),
      level: () => this.#askLevel(),
      everything:
        this.#scope === null
          ? { refusal: 'These are the logs of everything already.' }
          : {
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
      open: entry && (() => screen.open(entryPage(screen, entry, (scope) => screen.open(new LogView(screen, scope))))),
      copy: entry && (() => copyEntry(screen, entry)),
      save: () => askToSaveLogs(screen, this.#label(), this.#query()),
      patterns: this.#narrowedTo()?.keeps
        ? { refusal: 'These entries are all of one pattern.' }
        : () => this.#openPatterns(),
      // While it follows there is nothing later, so both keys go to the latest error.
      nextError: window.cursor === null ? { hint: 'last error', run: toError(-1) } : toError(1),
      previousError: toError(-1),
      jump: () => this.#askTime(),
    };
  }

  #openStore(): void {
    this.#store = this.screen.logs.store;
    this.#search = new LogSearch(this.#store, this.screen.refresh);
    [this.#window, this.#layout] = [new LogWindow(this.#search), new EntryLayout(this.#search)];
    [this.#timeline, this.#dividerAfter] = [this.#newTimeline(), undefined];
  }

  #newTimeline(): Timeline {
    return new Timeline(this.#store, this.#search, this.screen.refreshSoon);
  }

  #narrowedTo(): LogScope | null {
    return this.#shows.everything ? null : this.#scope;
  }

  #label(): string {
    return this.#narrowedTo()?.label ?? 'all';
  }

  #query(): LogQuery {
    const { only, except, terms = [], keeps = this.#hidden.keeps } = this.#narrowedTo() ?? {};
    return { terms: [...terms, ...parseTerms(this.#filter)], level: this.#level, only, except, keeps };
  }

  #layOut(sequences: readonly number[], width: number): Line[][] {
    const { fleet } = this.#input;
    const only = this.#narrowedTo()?.only;
    const rows = this.#layout.lines(
      sequences.flatMap((sequence) => this.#store.get(sequence) ?? []),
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
    const { fleet, logEnd } = this.#input;
    const isHeld = cursor !== null || Number.isFinite(logEnd);
    const end = fleet.isPast ? styled('warning', `UP TO ${formatClock(fleet.now)}`) : styled('good', 'FOLLOWING');
    const below = `${formatCount(this.#search.countFrom((last ?? -1) + 1))} below`;
    return [isHeld ? styled('warning', `HELD, ${below}`) : end, muted(this.#shows.wrap ? '  wrapped' : '')];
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
    if (store.size === 0 && this.#input.fleet.isPast) return 'No log entry is known from before this time.';
    if (store.size === 0) return ['No log entry has arrived.', ...told].join('\n');
    const others = this.#narrowedTo() ? ` ${isFocused ? 'Press' : 'Press l, then'} a for the logs of everything.` : '';
    if (this.#filter || this.#level < levels.trace || this.#hidden.count > 0)
      return `No log entry matches the filter.${others}`;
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
      help: 'regex  !regex  key=value  service:regex  !host:regex',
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

  #askTime(): void {
    this.screen.ask({
      label: 'Jump to: ',
      field: new Field(),
      help: '03:05, 10m (ago) or 2027-01-31T03:05',
      accept: (text) => {
        try {
          this.#jumpTo(this.#timeline.firstFrom(parseSince(text, this.#input.fleet.now)), 'No entry is that late.');
        } catch (error) {
          this.screen.say(describeError(error).replace('--since', 'This'), 'bad');
        }
      },
    });
  }

  #jumpTo(sequence: number | undefined, otherwise: string): void {
    if (sequence !== undefined && sequence < this.#input.logEnd) this.#window.jumpTo(sequence);
    else this.screen.say(this.#search.done ? otherwise : 'Still searching; try again in a moment.', 'warning');
  }

  #openPatterns(): void {
    const { screen } = this;
    const query = { ...this.#query(), keeps: this.#narrowedTo()?.keeps };
    const entriesOf = ({ template, has }: LogPattern): Page =>
      new LogView(screen, { label: template, only: query.only, except: query.except, terms: query.terms, keeps: has });
    const label = this.#label() + (this.#filter && ` /${this.#filter}/`);
    screen.open(new TablePage(screen, patternTable(screen, label, query, { hidden: this.#hidden, entriesOf })));
  }
}
