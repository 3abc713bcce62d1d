import type { Snapshot } from '../fleet/snapshot.ts';
import type { Controller } from './controller.ts';
import { keyRecords } from './keys.ts';
import type { Page } from './panes/pane.ts';
import { classTable } from './tables/classes.ts';
import { eventTable } from './tables/events.ts';
import { placeTable } from './tables/places.ts';
import { queueTable } from './tables/queues.ts';
import { serviceTable } from './tables/services.ts';
import { TablePage } from './tables/table-page.ts';
import { workerTable } from './tables/workers.ts';
import { joinLines, type Line, muted, styled } from './text/line.ts';

type View = {
  page(ui: Controller): Page;
  /** Its tab is shown only when it has something. Its key always works. */
  hasRows?(snapshot: Snapshot): boolean;
};

/** The top-level pages. Each has the key of its name. */
export const views = {
  services: { page: (ui) => new TablePage(ui, serviceTable(ui)) },
  workers: { page: (ui) => new TablePage(ui, workerTable(ui)) },
  hosts: { page: (ui) => new TablePage(ui, placeTable(ui, 'host')) },
  pools: {
    page: (ui) => new TablePage(ui, placeTable(ui, 'pool')),
    hasRows: ({ workers }) => workers.some(({ pool }) => pool),
  },
  queues: { page: (ui) => new TablePage(ui, queueTable(ui)), hasRows: ({ queues }) => queues.length > 0 },
  classes: { page: (ui) => new TablePage(ui, classTable), hasRows: ({ jobClasses }) => jobClasses.length > 0 },
  events: { page: (ui) => new TablePage(ui, eventTable(ui)) },
} satisfies Record<string, View>;

export type ViewName = keyof typeof views;

export const viewNames = Object.keys(views) as ViewName[];

export function viewTabs(current: ViewName, snapshot: Snapshot): Line {
  const shown = viewNames.filter((name) => name === current || ((views[name] as View).hasRows?.(snapshot) ?? true));
  const tab = (name: ViewName): Line => {
    const [key] = keyRecords[name].keys;
    return name === current ? [styled('title', `${key} ${name}`)] : [key, muted(` ${name}`)];
  };
  return joinLines(shown.map(tab), '  ');
}
