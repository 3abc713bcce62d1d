import { memoizeLast } from '../../columns/memoize.ts';
import { describeError } from '../../errors.ts';
import type { QueueRow } from '../../fleet/snapshot.ts';
import type { JobDetail, JobSummary } from '../../model/job-controls.ts';
import { readJob } from '../../operations/queues.ts';
import { formatCount, formatDate } from '../../text/format.ts';
import type { Handlers } from '../keys.ts';
import { type Entry, entries, paragraph, sections } from '../text/blocks.ts';
import type { Line } from '../text/line.ts';
import type { Page, Screen } from '../view.ts';
import { TextPage } from './text-page.ts';

function describeJob(job: JobSummary & Partial<JobDetail>, notice: string | null, width: number): Line[] {
  const about: Entry[] = [
    ['Class', job.name],
    ['Queue', job.queue],
    ['State', job.state],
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
export function jobDetails(screen: Screen, queue: QueueRow, summary: JobSummary, actions: () => Handlers): Page {
  const layOut = (job: JobSummary, notice: string | null): ((width: number) => Line[]) =>
    memoizeLast((width: number) => describeJob(job, notice, width));
  let text = layOut(summary, 'Reading the job…');
  const read = memoizeLast(async (_changesEnded: number) => {
    try {
      const detail = await readJob(screen.session, queue, summary);
      text = layOut(detail ?? summary, detail ? null : 'This job is no longer there.');
    } catch (error) {
      text = layOut(summary, describeError(error));
    }
    screen.refresh();
  });
  return new TextPage(`${queue.name} › Job ${summary.id}`, {
    text({ changesEnded }) {
      void read(changesEnded);
      return text;
    },
    handlers: actions,
  });
}
