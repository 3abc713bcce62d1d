import { getOrAdd } from '../collections.ts';
import { helpPage } from './details/help.ts';
import { overviewPage } from './details/overview.ts';
import type { Handlers, KeyName } from './keys.ts';
import { type TabName, tabNames, tabs } from './tabs.ts';
import type { Page, Screen } from './view.ts';

type Focus = 'page' | 'logs';

/** Where the user is: the tab, the pages opened on top of it, and which pane has the keys. */
export class Navigation {
  focus: Focus = 'page';
  isZoomed = false;
  /** Each tab keeps its cursor and filter while another is shown. */
  readonly #tabPages = new Map<TabName, Page>();
  /** Each with the focus to go back to, and the key that also closes it. */
  #opened: { readonly page: Page; readonly focus: Focus; readonly key?: KeyName }[] = [];

  constructor(
    private readonly screen: Screen,
    public tab: TabName,
  ) {
    this.#show(tab);
  }

  get page(): Page {
    return this.#opened.at(-1)?.page ?? (this.#tabPages.get(this.tab) as Page);
  }

  open(page: Page, key?: KeyName): void {
    this.#opened.push({ page, focus: this.focus, key });
    this.focus = 'page';
  }

  back(): void {
    const top = this.#opened.pop();
    top?.page.close?.();
    this.focus = top?.focus ?? 'page';
  }

  /** Shows a tab with the cursor on one row. False when it has no such row. `refresh` must update the page. */
  select(tab: TabName, id: string, refresh: () => void): boolean {
    this.#show(tab);
    refresh();
    return this.page.moveTo?.(id) ?? false;
  }

  close(): void {
    this.#closeOpened();
    for (const page of this.#tabPages.values()) page.close?.();
  }

  #closeOpened(): void {
    for (const { page } of this.#opened.splice(0)) page.close?.();
  }

  handlers(): Handlers {
    const hasLogPane = this.page.wantedRows !== undefined;
    const isOnLogs = this.focus === 'logs';
    const isOnTab = this.#opened.length === 0;
    const look = (focus: Focus, isZoomed: boolean) => (): void => {
      [this.focus, this.isZoomed] = [focus, isZoomed];
    };
    const toggle = (key: KeyName, make: () => Page) => (): void =>
      this.#opened.at(-1)?.key === key ? this.back() : this.open(make(), key);
    return {
      ...Object.fromEntries(tabNames.map((name) => [name, () => this.#show(name)])),
      back: isOnLogs || (this.isZoomed && isOnTab) ? look('page', false) : !isOnTab && (() => this.back()),
      logs: hasLogPane && !isOnLogs && look('logs', true),
      pane: hasLogPane && look(isOnLogs ? 'page' : 'logs', this.isZoomed),
      zoom: hasLogPane && look(this.focus, !this.isZoomed),
      overview: toggle('overview', () => overviewPage(this.screen.logs)),
      help: toggle('help', () => helpPage(this.screen.tour)),
    };
  }

  #show(tab: TabName): void {
    this.#closeOpened();
    this.tab = tab;
    getOrAdd(this.#tabPages, tab, () => tabs[tab].page(this.screen));
    if (this.focus === 'logs') [this.focus, this.isZoomed] = ['page', false];
  }
}
