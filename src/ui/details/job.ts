import { describeError } from '../../errors.ts';
import type { QueueRow } from '../../fleet/snapshot.ts';
import type { JobDetail, JobSummary } from '../../model/job-controls.ts';
import { readJob } from '../../operations/queues.ts';
import { formatCount } from '../../text/format.ts';
import type { Controller } from '../controller.ts';
import type { Handlers } from '../keys.ts';
import { lastResult } from '../moment.ts';
import type { Page } from '../panes/pane.ts';
import { TextPage } from '../panes/text-page.ts';
import { formatDate } from '../text/figures.ts';
import type { Line } from '../text/line.ts';
import { type Entry, entries, paragraph, sections } from './layout.ts';

function describeJob(job: JobSummary & Partial<JobDetail>, notice: string | null, width: number): Line[] {
  const about: Entry[] = [
    ['Class', job.name],
    ['Queue', job.queue],
    ['Kept as', job.state],
    ['Attempts', job.attempts === null ? null : formatCount(job.attempts)],
    ['Time', job.time === null ? null : formatDate(job.time)],
    ...Object.entries(job.facts ?? {}),
  ];
  const block = (texts: readonly (string | null | undefined)[] = [], style?: 'bad' | 'warning'): Line[] =>
    texts.flatMap((text) => (text ? paragraph(text, width, style) : []));
  return sections([
    ['', block([notice], 'warning')],
    ['', entries(about, width, 10)],
    ['Error', block([job.error], 'bad')],
    ['Arguments', block([job.arguments])],
    ['Backtrace', block(job.backtrace)],
    ['Logs', block(job.logs)],
  ]);
}

/** What the list knew shows at once, and the rest when it has been read. It is read again after every change. */
export function jobDetails(ui: Controller, queue: QueueRow, summary: JobSummary, actions: () => Handlers): Page {
  const layOut = (job: JobSummary, notice: string | null): ((width: number) => Line[]) =>
    lastResult((width: number) => describeJob(job, notice, width));
  let text = layOut(summary, 'Reading the job…');
  const read = lastResult(async (_changesEnded: number) => {
    try {
      const detail = await readJob(ui.session, queue, summary);
      text = layOut(detail ?? summary, detail ? null : 'This job is no longer there.');
    } catch (error) {
      text = layOut(summary, describeError(error));
    }
    ui.redraw();
  });
  const draw = (width: number): Line[] => {
    void read(ui.changes.endedCount);
    return text(width);
  };
  return new TextPage(`${queue.name} › Job ${summary.id}`, draw, actions);
}
