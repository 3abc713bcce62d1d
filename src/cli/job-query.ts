import { JobFilter, type JobQuery } from '../operations/jobs/query.ts';
import { describeProgress, type SearchProgress } from '../operations/jobs/search.ts';
import type { SessionOptions } from '../session.ts';
import { notify } from './output.ts';
import type { QueueInvocation } from './queue-flags.ts';

const progressMs = 1000;

/** The jobs that the flags choose. A bad regex is refused here, before anything is connected. */
export function queryOf({ flags }: QueueInvocation, states?: readonly string[]): JobQuery {
  const { queue, id, name, error, args, match, state, limit, number } = flags;
  const query = {
    ...{ queueName: queue, name, error, args, match, limit, limitPerQueue: number },
    ids: id.length > 0 ? id : undefined,
    states: state.length > 0 ? state : states,
  };
  new JobFilter(query);
  return query;
}

export function jobSessionOptions({ flags }: QueueInvocation): SessionOptions {
  return { once: true, needs: 'jobs', queue: flags.queue };
}

/** Tells how far a search is, once a second. */
export function progressPrinter(): (progress: SearchProgress) => void {
  let dueAt = performance.now() + progressMs;
  return (progress) => {
    if (performance.now() < dueAt) return;
    dueAt = performance.now() + progressMs;
    notify(describeProgress(progress));
  };
}
