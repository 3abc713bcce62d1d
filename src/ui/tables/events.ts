import type { FleetEvent } from '../../fleet/snapshot.ts';
import { formatClock } from '../../text/format.ts';
import type { Controller } from '../controller.ts';
import { paragraph } from '../details/layout.ts';
import { TextPage } from '../panes/text-page.ts';
import { styled } from '../text/line.ts';
import type { Style } from '../text/theme.ts';
import { countColumn, nameColumn, textColumn } from './shared-columns.ts';
import type { Table } from './table.ts';

const styles: Readonly<Record<FleetEvent['kind'], Style>> = {
  joined: 'muted',
  left: 'muted',
  crashed: 'alarm',
  raised: 'bad',
  cleared: 'good',
  action: 'accent',
};

/** The subject has a column of its own. */
function withoutSubject({ subject, text }: FleetEvent): string {
  return text.startsWith(`${subject}: `) ? text.slice(subject.length + 2) : text;
}

export function eventTable(ui: Controller): Table<FleetEvent> {
  return {
    title: 'Events',
    columns: [
      countColumn('Happened', (row) => row.id, { title: 'TIME', cell: (row) => formatClock(row.time) }),
      textColumn('Kind', (row) => row.kind, { drop: 2, cell: (row) => styled(styles[row.kind], row.kind) }),
      nameColumn('Subject', (row, moment) => moment.serviceLabel(row.subject), { drop: 1 }),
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
        new TextPage(`Events › ${formatClock(time)} ${subject}`, (width) => paragraph(text, width)),
    },
    logScope({ subject }) {
      const service = ui.moment.service(subject);
      return service ? { label: service.label, only: { services: service.names } } : null;
    },
  };
}
