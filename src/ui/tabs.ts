import type { Snapshot } from '../fleet/snapshot.ts';
import { muted, styled } from '../text/styled.ts';
import { runningTable } from './jobs/running.ts';
import { keyRecords } from './keys.ts';
import { classTable } from './tables/classes.ts';
import { eventTable } from './tables/events.ts';
import { placeTable } from './tables/places.ts';
import { queueTable } from './tables/queues.ts';
import { serviceTable } from './tables/services.ts';
import { TablePage } from './tables/table-page.ts';
import { workerTable } from './tables/workers.ts';
import { clip, joinLines, type Line, lineWidth, spread } from './text/line.ts';
import type { Page, Screen } from './view.ts';

type Tab = {
  page(screen: Screen): Page;
  /** Its tab is shown only when it has something. Its key always works. */
  hasRows?(snapshot: Snapshot): boolean;
};

/** The top-level pages. Each is opened by the key record of the same name. */
export const tabs = {
  services: { page: (screen) => new TablePage(screen, serviceTable(screen)) },
  workers: { page: (screen) => new TablePage(screen, workerTable(screen)) },
  hosts: { page: (screen) => new TablePage(screen, placeTable(screen, 'host')) },
  pools: {
    page: (screen) => new TablePage(screen, placeTable(screen, 'pool')),
    hasRows: ({ workers }) => workers.some(({ pool }) => pool),
  },
  queues: { page: (screen) => new TablePage(screen, queueTable(screen)), hasRows: ({ queues }) => queues.length > 0 },
  classes: {
    page: (screen) => new TablePage(screen, classTable(screen)),
    hasRows: ({ jobClasses }) => jobClasses.length > 0,
  },
  events: { page: (screen) => new TablePage(screen, eventTable(screen)) },
  running: {
    page: (screen) => new TablePage(screen, runningTable(screen)),
    hasRows: ({ queues, services }) => queues.length > 0 || services.some(({ jobs }) => jobs.length > 0),
  },
} satisfies Record<string, Tab>;

export type TabName = keyof typeof tabs;

export const tabNames = Object.keys(tabs) as TabName[];

export function isTab(name: string): name is TabName {
  return name in tabs;
}

export function hasRows(name: TabName, snapshot: Snapshot): boolean {
  return (tabs[name] as Tab).hasRows?.(snapshot) ?? true;
}

const [longInvitation, shortInvitation] = ['New here? Press ? for a tour ', '? tour '];

/** The views that have something to show, in the order of their keys. */
export function tabLine(current: TabName, snapshot: Snapshot, width: number, hasTour: boolean): Line {
  const shown = tabNames.filter((name) => name === current || hasRows(name, snapshot));
  const line = (padding: string): Line => {
    const tab = (name: TabName): Line => {
      const [key] = keyRecords[name].keys;
      const title = `${name.charAt(0).toUpperCase()}${name.slice(1)}${padding}`;
      if (name === current) return [styled('selected', `${padding}${key}:${title}`)];
      return [padding, styled('accent', key), muted(':'), title];
    };
    return [' ', ...joinLines(shown.map(tab), ' ')];
  };
  const [roomy, tight] = [line(' '), line('')];
  const room = width - (hasTour ? shortInvitation.length + 1 : 0);
  const left = lineWidth(roomy) <= room ? roomy : clip(tight, width);
  const invitation = [longInvitation, shortInvitation].find((text) => lineWidth(left) + text.length < width);
  return hasTour && invitation ? spread(left, [styled('accent', invitation)], width, 0) : left;
}
