import { type FoundJob, summaryOf } from '../../operations/jobs/found-job.ts';
import type { JobQuery } from '../../operations/jobs/query.ts';
import { searchJobs } from '../../operations/jobs/search.ts';
import { plural } from '../../text/format.ts';
import { askToSave } from '../save-file.ts';
import type { Screen } from '../view.ts';

/** With the fields of `hivetop queue find --json`. */
function jobLine(job: FoundJob): string {
  const time = job.time === null ? null : new Date(job.time).toISOString();
  return `${JSON.stringify({ ...summaryOf(job), time, arguments: job.arguments })}\n`;
}

/** Saves every job that `query` chooses, listed or not, as JSON lines. */
export function askToSaveJobs(screen: Screen, label: string, query: JobQuery, showSecrets: boolean): void {
  askToSave(screen, label, 'jsonl', async (write) => {
    const onJobs = (jobs: readonly FoundJob[]): Promise<void> => write(jobs.map(jobLine).join(''));
    const { found, gaps } = await searchJobs(screen.session, query, { onJobs, showSecrets, inAnyOrder: true });
    return { saved: plural(found, 'job'), lacks: gaps.join('; ') };
  });
}
