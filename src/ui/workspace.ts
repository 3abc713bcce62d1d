import type { ViewSnapshot } from '../columns/view-snapshot.ts';
import type { Session } from '../session.ts';
import type { Changes } from './changes.ts';
import { askJobSearch } from './jobs/list.ts';
import type { Handlers } from './keys.ts';
import { LogBuffer } from './logs/log-buffer.ts';
import { LogView } from './logs/log-view.ts';
import { Navigation } from './navigation.ts';
import type { TabName } from './tabs.ts';
import type { PastBar } from './time/past-bar.ts';
import { TimeTravel } from './time/time-travel.ts';
import type { Screen, Sort, ViewInput } from './view.ts';

/** With more entries than this between two snapshots nobody can read along, so only the snapshots repaint them. */
const floodEntries = 1000;

/** What the screen does for its views whichever session it shows. */
export type ScreenServices = Omit<Screen, 'session' | 'logs' | 'open' | 'replace' | 'sortBy'>;

/** One session on the screen. Switching context replaces it whole. */
export class Workspace {
  readonly screen: Screen;
  readonly navigation: Navigation;
  readonly logPane: LogView;
  readonly time: TimeTravel;
  #sort: Sort | null = null;
  #frozenAtEntry: number | null = null;

  constructor(
    readonly session: Session,
    services: ScreenServices,
    private readonly changes: Changes,
    tab: TabName,
  ) {
    let [lastEnd, isFlooded] = [0, false];
    const logs: LogBuffer = new LogBuffer(
      session,
      () => this.isFrozen || logs.store !== logs.live || isFlooded || services.refreshSoon(),
    );
    this.screen = {
      ...services,
      session,
      logs,
      open: (page) => this.navigation.open(page),
      replace: (page) => {
        this.navigation.back();
        this.navigation.open(page);
      },
      sortBy: (sort) => {
        this.#sort = sort;
      },
    };
    this.navigation = new Navigation(this.screen, tab);
    this.logPane = new LogView(this.screen);
    const unfreeze = (): void => {
      this.#frozenAtEntry = null;
    };
    this.time = new TimeTravel(this.screen, () => changes.rolling, unfreeze);
    session.fleet.subscribe(() => {
      isFlooded = logs.live.end - lastEnd > floodEntries;
      lastEnd = logs.live.end;
      if (!this.isFrozen) this.time.update();
      this.time.tellProblem();
      services.refresh();
    });
  }

  /** The fleet as it is shown: the latest, unless the screen is frozen or shows an earlier time. */
  get fleet(): ViewSnapshot {
    return this.time.fleet;
  }

  /** Set while the screen shows an earlier time. No write is offered then. */
  get past(): PastBar | null {
    return this.time.past;
  }

  get isFrozen(): boolean {
    return this.#frozenAtEntry !== null;
  }

  get input(): ViewInput {
    const logEnd = this.#frozenAtEntry ?? Number.POSITIVE_INFINITY;
    return { fleet: this.fleet, sort: this.#sort, changesEnded: this.changes.outcomes.length, logEnd };
  }

  setFrozen(isFrozen: boolean): void {
    this.#frozenAtEntry = isFrozen ? this.screen.logs.store.end : null;
    if (!isFrozen) this.time.update();
  }

  handlers(): Handlers {
    const { navigation, isFrozen } = this;
    return {
      ...navigation.handlers(),
      ...this.time.handlers(),
      find:
        !this.past &&
        this.fleet.snapshot.origins.some((origin) => this.session.controls(origin).jobs) &&
        (() => askJobSearch(this.screen, 'Find')),
      pause: this.past
        ? { refusal: 'The past stands still already.' }
        : { hint: isFrozen ? 'unfreeze' : 'freeze', run: () => this.setFrozen(!isFrozen) },
      ...(navigation.focus === 'logs' ? this.logPane : navigation.page).handlers(),
    };
  }

  close(): void {
    this.navigation.close();
    this.logPane.close();
    this.time.close();
    this.session.close();
  }
}
