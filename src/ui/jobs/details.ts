import { memoizeLast } from '../../columns/memoize.ts';
import { describeError } from '../../errors.ts';
import type { JobDetail, JobSummary } from '../../model/job-controls.ts';
import { type FoundJob, readJobDetail, summaryOf } from '../../operations/jobs/found-job.ts';
import { whyNotOffered } from '../../operations/jobs/offers.ts';
import { formatCount, formatDate } from '../../text/format.ts';
import type { Style } from '../../text/styled.ts';
import { type PageText, TextPage } from '../details/text-page.ts';
import { LogView } from '../logs/log-view.ts';
import { jobLogScope } from '../logs/scopes.ts';
import { type Entry, entries, paragraph, sections } from '../text/blocks.ts';
import type { Line } from '../text/line.ts';
import type { Page, Screen } from '../view.ts';
import { chosenJobHandlers } from './actions.ts';
import { onlyLive } from './job-reader.ts';

export function describeJob(
  job: JobSummary & Partial<JobDetail>,
  notice: string | null,
  lacks: readonly string[],
  width: number,
): Line[] {
  const about: Entry[] = [
    ['Class', job.name],
    ['Queue', job.queue],
    ['State', job.state],
    ['Attempts', job.attempts === null ? null : formatCount(job.attempts)],
    ['Time', job.time === null ? null : formatDate(job.time)],
    ...Object.entries(job.facts ?? {}),
  ];
  const block = (texts: readonly (string | null | undefined)[] = [], style?: Style): Line[] =>
    texts.flatMap((text) => (text ? paragraph(text, width, style) : []));
  return sections([
    ['', block([notice], 'warning')],
    ['', entries(about, width, 10)],
    ['Error', block([job.error], 'bad')],
    ['Arguments', block([job.arguments])],
    ['Backtrace', block(job.backtrace)],
    ['Logs', block(job.logs)],
    ['Not offered', block(lacks, 'muted')],
  ]);
}

/** What the list knew shows at once, and the rest when it has been read. It is read again after every change. */
export function jobDetails(screen: Screen, job: FoundJob, showsSecretsAtFirst: boolean): Page {
  let showSecrets = showsSecretsAtFirst;
  const lacks = whyNotOffered(screen.session, job);
  const layOut = (shown: JobSummary, notice: string | null): PageText =>
    memoizeLast((width: number) => describeJob(shown, notice, lacks, width));
  let text = layOut(job, 'Reading the job…');
  let latest = '';
  const read = async (version: string): Promise<void> => {
    latest = version;
    const detail = await readJobDetail(screen.session, job, { showSecrets }).catch(describeError);
    if (version !== latest) return;
    const known = showSecrets === showsSecretsAtFirst ? job : { ...summaryOf(job), error: null };
    if (detail && typeof detail === 'object') text = layOut(detail, null);
    else text = layOut(known, detail ?? `This job is no longer ${job.state}.`);
    screen.refresh();
  };
  return new TextPage(`${job.queue} › Job ${job.id}`, {
    text({ fleet, changesEnded }) {
      if (fleet.isPast) return (width) => paragraph(onlyLive, width, 'muted');
      const version = `${changesEnded} ${showSecrets}`;
      if (version !== latest) void read(version);
      return text;
    },
    handlers: () => ({
      ...chosenJobHandlers(screen, [job]),
      logs: () => screen.open(new LogView(screen, jobLogScope(job.id, job.queue, screen.session.fleet.snapshot))),
      secrets: {
        hint: showSecrets ? 'mask secrets' : 'show secrets',
        run: () => {
          showSecrets = !showSecrets;
        },
      },
    }),
  });
}
