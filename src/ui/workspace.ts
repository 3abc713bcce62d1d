import { ViewSnapshot } from '../columns/view-snapshot.ts';
import type { Session } from '../session.ts';
import type { Changes } from './changes.ts';
import { askJobSearch } from './jobs/list.ts';
import type { Handlers } from './keys.ts';
import { LogBuffer } from './logs/log-buffer.ts';
import { LogView } from './logs/log-view.ts';
import { Navigation } from './navigation.ts';
import type { TabName } from './tabs.ts';
import { naturalPeriod } from './time/periods.ts';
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
  /** The fleet as it is shown: the latest, unless the screen is frozen. */
  fleet: ViewSnapshot;
  /** Set while the screen shows an earlier time. `label` takes the place of the clock, and no write is offered. */
  past: { readonly label: string } | null = null;
  #sort: Sort | null = null;
  #frozenAtEntry: number | null = null;

  constructor(
    readonly session: Session,
    services: ScreenServices,
    private readonly changes: Changes,
    tab: TabName,
  ) {
    let [lastEnd, isFlooded] = [0, false];
    const logs = new LogBuffer(session, () => this.isFrozen || isFlooded || services.refreshSoon());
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
    this.fleet = this.#latest();
    session.fleet.subscribe(() => {
      isFlooded = logs.store.end - lastEnd > floodEntries;
      lastEnd = logs.store.end;
      if (!this.isFrozen) this.fleet = this.#latest();
      services.refresh();
    });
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
    if (!isFrozen) this.fleet = this.#latest();
  }

  handlers(): Handlers {
    const { navigation, isFrozen } = this;
    return {
      ...navigation.handlers(),
      find:
        this.fleet.snapshot.origins.some((origin) => this.session.controls(origin).jobs) &&
        (() => askJobSearch(this.screen, 'Find')),
      pause: { hint: isFrozen ? 'unfreeze' : 'freeze', run: () => this.setFrozen(!isFrozen) },
      ...(navigation.focus === 'logs' ? this.logPane : navigation.page).handlers(),
    };
  }

  close(): void {
    this.navigation.close();
    this.logPane.close();
    this.session.close();
  }

  #latest(): ViewSnapshot {
    const { snapshot, history, events } = this.session.fleet;
    return new ViewSnapshot(snapshot, {
      history,
      periodMs: naturalPeriod(snapshot, history),
      events: events.entries,
      rolling: this.changes.rolling,
      thresholds: this.session.settings.thresholds,
    });
  }
}
