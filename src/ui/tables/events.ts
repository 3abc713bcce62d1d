import { countColumn, nameColumn, textColumn } from '../../columns/column.ts';
import type { FleetEvent } from '../../fleet/snapshot.ts';
import { formatClock } from '../../text/format.ts';
import { type Style, styled } from '../../text/styled.ts';
import { fixedPage } from '../details/text-page.ts';
import { serviceLogScope } from '../logs/scopes.ts';
import { paragraph } from '../text/blocks.ts';
import type { Table } from './table.ts';

const styles: Readonly<Record<FleetEvent['kind'], Style>> = {
  joined: 'muted',
  left: 'muted',
  crashed: 'alarm',
  paused: 'warning',
  resumed: 'muted',
  scaled: 'accent',
  pattern: 'warning',
  began: 'bad',
  raised: 'bad',
  cleared: 'good',
  action: 'accent',
};

/** The subject has a column of its own. */
function withoutSubject({ subject, text }: FleetEvent): string {
  return text.startsWith(`${subject}: `) ? text.slice(subject.length + 2) : text;
}

export function eventTable(): Table<FleetEvent> {
  return {
    title: 'Events',
    columns: [
      countColumn('Happened', (row) => row.time, { title: 'TIME', cell: (row) => formatClock(row.time) }),
      textColumn('Kind', (row) => row.kind, { drop: 2, cell: (row) => styled(styles[row.kind], row.kind) }),
      nameColumn('Subject', (row, fleet) => fleet.serviceLabel(row.subject), { drop: 1 }),
      textColumn('Event', (row) => row.text, { minWidth: 30, cell: withoutSubject }),
    ],
    sortedBy: 'Happened',
    isFeed: true,
    rows: ({ events }) => events,
    id: (row) => String(row.id),
    texts: (row) => [row.kind, row.subject, row.text],
    empty: () =>
      'Nothing has happened since hivetop started. Workers that join, leave or crash, findings and actions are listed here.',
    open: {
      hint: 'read',
      page: ({ time, subject, text }) =>
        fixedPage(`Events › ${formatClock(time)} ${subject}`, (width) => paragraph(text, width)),
    },
    logScope({ subject }, fleet) {
      const service = fleet.service(subject);
      return service ? serviceLogScope(service, fleet) : null;
    },
  };
}
