import { countColumn, nameColumn, textColumn } from '../../columns/column.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import type { FleetEvent } from '../../fleet/snapshot.ts';
import { formatClock, formatDate, plural } from '../../text/format.ts';
import { type Style, styled } from '../../text/styled.ts';
import { TextPage } from '../details/text-page.ts';
import { serviceLogScope } from '../logs/scopes.ts';
import { askToSave } from '../save-file.ts';
import { paragraph } from '../text/blocks.ts';
import type { Line } from '../text/line.ts';
import { findingLines } from '../time/finding-detail.ts';
import type { Screen } from '../view.ts';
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

function describe({ text, subject, finding }: FleetEvent, fleet: ViewSnapshot, width: number): Line[] {
  // A finding that still holds may have been dated better since.
  const held = fleet.snapshot.findings.find(({ id, since }) => id === finding?.id && since <= finding.since);
  const dated = held ?? (finding && { ...finding, subject });
  return [...paragraph(text, width), ...(dated ? [[], ...findingLines(dated, fleet, width)] : [])];
}

function askToSaveEvents(screen: Screen, events: readonly FleetEvent[]): void {
  askToSave(screen, 'events', 'log', async (write) => {
    await write(
      events
        .map((event) => `${formatDate(event.time)} ${event.kind} ${event.subject}: ${withoutSubject(event)}\n`)
        .join(''),
    );
    return { saved: plural(events.length, 'event') };
  });
}

export function eventTable(screen?: Screen): Table<FleetEvent> {
  return {
    title: 'Events',
    columns: [
      countColumn('Happened', (row) => row.time, { title: 'TIME', cell: (row, fleet) => fleet.formatTime(row.time) }),
      textColumn('Kind', (row) => row.kind, { drop: 2, cell: (row) => styled(styles[row.kind], row.kind) }),
      nameColumn('Subject', (row, fleet) => fleet.serviceLabel(row.subject), { drop: 1 }),
      textColumn('Event', (row) => row.text, { minWidth: 30, cell: withoutSubject }),
    ],
    sortedBy: 'Happened',
    tieBreak: (a, b) => b.id - a.id,
    isFeed: true,
    rows: ({ events }) => events,
    id: (row) => String(row.id),
    texts: (row) => [row.kind, row.subject, row.text],
    empty: () =>
      'Nothing is known to have happened. Workers that join, leave or crash, scales, pauses, new errors, findings and actions are listed here.',
    open: {
      hint: 'read',
      page: (event) =>
        new TextPage(`Events › ${formatClock(event.time)} ${event.subject}`, {
          text:
            ({ fleet }) =>
            (width) =>
              describe(event, fleet, width),
        }),
    },
    describe,
    handlers: ({ events }) => ({ save: screen && events.length > 0 && (() => askToSaveEvents(screen, events)) }),
    logScope({ subject }, fleet) {
      const service = fleet.service(subject);
      return service ? serviceLogScope(service, fleet) : null;
    },
  };
}
