import { groupBy } from '../collections.ts';
import { isPending } from '../model/pending.ts';
import type { Thresholds } from '../model/thresholds.ts';
import { formatList } from '../text/format.ts';
import { mayBeHigher } from './aggregate.ts';
import { isEmptySource } from './health.ts';
import { hasMixedErrors } from './health-rules.ts';
import type { Finding, QueueRow, ServiceRow, Snapshot } from './snapshot.ts';
import { whyUnknown } from './why-unknown.ts';

/** Something on which the absence of a finding says nothing. */
export type Unjudged = {
  readonly scope: Finding['scope'];
  readonly subjects: readonly string[];
  /** "errors of billing: they are counted together with failing jobs". */
  readonly text: string;
  /** There is reason to fear trouble here, so a check must not pass. */
  readonly blocking: boolean;
};

type Gap = { readonly what: string; readonly why: string; readonly blocking?: true };

function* serviceGaps(service: ServiceRow, { sharedCounters }: Snapshot, thresholds: Thresholds): Iterable<Gap> {
  const { name, metrics, bounds, workers, workerCount, origins } = service;
  if (workerCount === null) {
    const why = origins.map(({ observation }) => observation.unknown?.workers).find(Boolean);
    yield { what: 'workers of', why: why ?? 'they cannot be listed' };
  }
  if (workerCount === 0 && workers.length > 0) yield { what: 'service', why: 'every worker is stopped' };
  if (workerCount && !workers.some(({ state }) => state === 'running') && workers.length >= workerCount) {
    yield { what: 'service', why: 'every worker is starting or draining, so none takes jobs now' };
  }
  if (hasMixedErrors(service, thresholds)) {
    yield {
      what: 'errors of',
      why: 'they are counted together with those of other workers, and too many of those jobs fail',
      blocking: true,
    };
  } else if (workerCount !== 0 && (metrics.errorsPerSec === null || mayBeHigher(bounds.errorsPerSec))) {
    if (sharedCounters.some((counter) => counter.services.includes(name) && counter.metrics.errorsPerSec === 0)) return;
    const why =
      metrics.errorsPerSec === null
        ? (whyUnknown(origins, workers, 'errorsPerSec')[0] ?? 'they are not counted')
        : 'only some are counted';
    yield { what: 'errors of', why };
  }
}

function* queueGaps(
  queue: QueueRow,
  isServed: boolean,
  { failedJobs, waitSeconds }: Thresholds,
  isWatching: boolean,
): Iterable<Gap> {
  const { waiting, active, failed, oldestWaitSec, consumers, bounds } = queue;
  if (waiting === null) yield { what: 'backlog of queue', why: 'its jobs cannot be counted' };
  if (!isServed && queue.errorsPerSec === null && consumers !== 0)
    yield { what: 'errors of queue', why: 'they are not counted' };
  if (waiting && !isServed && (consumers === null || (consumers === 0 && bounds?.consumers))) {
    yield { what: 'workers of queue', why: 'jobs wait, and it is not known whether a worker serves them' };
  }
  const isSurelyShort = bounds?.oldestWaitSec === 'atMost' && (oldestWaitSec ?? 0) < waitSeconds;
  if (waiting && (oldestWaitSec === null || (bounds?.oldestWaitSec && !isSurelyShort))) {
    yield { what: 'wait in queue', why: 'it is not known since when the next job waits' };
  }
  if (waiting && queue.growthPerSec === null)
    yield {
      what: 'growth of queue',
      why: isWatching ? 'it has not been watched for long enough' : 'that needs --window 30',
    };
  if (active && queue.jobsPerSec === 0 && (!queue.oldestActive || bounds?.oldestActive)) {
    yield { what: 'running jobs of queue', why: 'none finished, and it is not known when they began' };
  }
  if (failedJobs !== null && (failed === null || bounds?.failed))
    yield { what: 'failed jobs of queue', why: 'they were not all counted' };
}

function* gapsOf(
  snapshot: Snapshot,
  thresholds: Thresholds,
  isWatching: boolean,
): Iterable<Gap & { scope: Finding['scope']; subject: string }> {
  const { sources, origins, services, queues, findings } = snapshot;
  const hasFinding = new Set(findings.map(({ kind, rowId }) => `${kind} ${rowId}`));
  for (const source of sources) {
    const about = { scope: 'source', subject: source.name } as const;
    if (source.state !== 'connected')
      yield { ...about, what: 'anything at', why: 'there is no present data', blocking: true };
    else if (source.searching)
      yield { ...about, what: 'the rest of', why: 'the search did not finish', blocking: true };
    else if (isEmptySource(source, snapshot) && !hasFinding.has(`empty ${source.name}`)) {
      yield { ...about, what: 'queues at', why: 'none was found, but an empty queue may leave no trace' };
    }
  }
  const isUnseen = ({ workerCount, metrics }: ServiceRow): boolean =>
    workerCount === null && Object.values(metrics).every((value) => value === null);
  if (queues.length === 0 && services.length > 0 && services.every(isUnseen)) {
    for (const { label } of services) {
      yield {
        scope: 'service',
        subject: label,
        what: 'anything of',
        why: 'no worker, queue or figure was seen',
        blocking: true,
      };
    }
  }
  for (const { observation, stale } of origins) {
    const about = { scope: 'system', subject: observation.system.name } as const;
    if (!stale && isPending(observation, 'workers'))
      yield { ...about, what: 'some workers of', why: 'they were not heard from in time' };
    if (observation.bounds?.workers || observation.bounds?.queued)
      yield { ...about, what: 'the rest of', why: 'there is more than can be listed' };
  }
  const inTrouble = new Set(
    findings.filter(({ kind }) => ['errors', 'down', 'stuck'].includes(kind)).map(({ rowId }) => rowId),
  );
  for (const service of services) {
    if (service.stale || service.auxiliary || inTrouble.has(service.name)) continue;
    for (const gap of serviceGaps(service, snapshot, thresholds))
      yield { ...gap, scope: 'service', subject: service.label };
  }
  const served = new Set(services.flatMap((service) => service.queues));
  for (const queue of queues) {
    if (queue.origin.stale || hasFinding.has(`unserved ${queue.id}`)) continue;
    for (const gap of queueGaps(queue, served.has(queue), thresholds, isWatching))
      yield { ...gap, scope: 'queue', subject: queue.name };
  }
}

/** What the health rules could not judge, with the rows that share a reason put together. Blocking ones come first. */
export function findUnjudged(snapshot: Snapshot, thresholds: Thresholds, { isWatching = false } = {}): Unjudged[] {
  const byReason = groupBy(
    gapsOf(snapshot, thresholds, isWatching),
    ({ scope, what, why }) => `${scope} ${what} ${why}`,
  );
  const unjudged = [...byReason.values()].flatMap(([first, ...others]) => {
    if (!first) return [];
    const subjects = [first, ...others].map(({ subject }) => subject);
    const text = `${first.what} ${formatList(subjects, 5)}: ${first.why.replace(/\.$/, '')}`;
    return { scope: first.scope, subjects, text, blocking: first.blocking ?? false };
  });
  return unjudged.sort((a, b) => Number(b.blocking) - Number(a.blocking));
}
