import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import type { QueueRow, ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';
import { workerLabel } from '../../fleet/workers.ts';
import { whyNotOffered } from '../../operations/jobs/offers.ts';
import { styled } from '../../text/styled.ts';
import { serviceHandlers, workerHandlers } from '../actions.ts';
import { queueHandlers } from '../jobs/actions.ts';
import type { Handlers } from '../keys.ts';
import { paragraph, sections } from '../text/blocks.ts';
import type { Line } from '../text/line.ts';
import type { Page, Screen } from '../view.ts';
import { describeQueue, describeService, describeWorker } from './describe.ts';
import { TextPage } from './text-page.ts';

/** A page that follows its row, and keeps what was last known once the row has gone. */
function rowPage<Row>(
  title: string,
  first: Row,
  find: (fleet: ViewSnapshot) => Row | undefined,
  describe: (row: Row, fleet: ViewSnapshot, width: number) => Line[],
  actions: (row: Row) => Handlers,
): Page {
  let last = first;
  let isGone = false;
  return new TextPage(title, {
    text({ fleet }) {
      const row = find(fleet);
      [last, isGone] = [row ?? last, !row];
      const notice = row ? [] : [[styled('warning', 'It has gone. This is what was last known.')]];
      return (width) =>
        sections([
          ['', notice],
          ['', describe(last, fleet, width)],
        ]);
    },
    handlers: () => (isGone ? {} : actions(last)),
  });
}

export function serviceDetails(screen: Screen, first: ServiceRow): Page {
  const find = (fleet: ViewSnapshot): ServiceRow | undefined => fleet.service(first.name);
  return rowPage(`Service ${first.label}`, first, find, describeService, (row) => serviceHandlers(screen, row));
}

export function workerDetails(screen: Screen, first: WorkerRow): Page {
  const find = (fleet: ViewSnapshot): WorkerRow | undefined => fleet.snapshot.workers.find(({ id }) => id === first.id);
  return rowPage(`Worker ${workerLabel(first)}`, first, find, describeWorker, (row) => workerHandlers(screen, [row]));
}

export function queueDetails(screen: Screen, first: QueueRow): Page {
  const find = (fleet: ViewSnapshot): QueueRow | undefined => fleet.snapshot.queues.find(({ id }) => id === first.id);
  const describe = (row: QueueRow, fleet: ViewSnapshot, width: number): Line[] =>
    sections([
      ['', describeQueue(row, fleet, width)],
      ['Not offered', whyNotOffered(screen.session, row).flatMap((text) => paragraph(text, width, 'muted'))],
    ]);
  return rowPage(`Queue ${first.name}`, first, find, describe, (row) => queueHandlers(screen, row));
}
