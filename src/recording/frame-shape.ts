import type { Finding, ServiceState, SourceStatus } from '../fleet/snapshot.ts';
import { type Bound, metricNames } from '../model/metrics.ts';
import type {
  JobClassObservation,
  Observation,
  QueueObservation,
  ServiceObservation,
  SystemInfo,
  WorkerObservation,
  WorkerState,
} from '../model/observation.ts';
import { cleanName } from '../text/clean.ts';
import { fieldsOf, figure, flag, listOf, objectOf, oneOf, orNull, recordOf, text } from './shape.ts';

/* The types of a stored frame, as in frame.ts and model/observation.ts. */

const [texts, textOrNull, facts, figures] = [listOf(text), orNull(text), recordOf(text), recordOf(figure)];
const bounds = recordOf(oneOf<Bound>({ atLeast: 1, atMost: 1, about: 1 }));
const allMetrics = objectOf(Object.fromEntries(metricNames.map((name) => [name, figure])));
const identities = listOf(objectOf({ host: text, pid: figure }));
const job = objectOf({ name: text, queue: textOrNull, startedAt: figure }, { id: text, progress: text });
/** What every kind of row may have. */
const common = { counters: figures, bounds, facts };

const worker = fieldsOf<WorkerObservation>(
  {
    id: text,
    service: text,
    host: textOrNull,
    pool: textOrNull,
    pid: figure,
    startedAt: figure,
    state: oneOf<WorkerState>({ starting: 1, running: 1, draining: 1, stuck: 1, stopped: 1, failed: 1 }),
    metrics: figures,
  },
  {
    ...common,
    label: text,
    reason: text,
    program: text,
    queueSystem: text,
    parentId: text,
    seenAt: figure,
    busy: figure,
    workerCount: figure,
    jobs: listOf(job),
    queues: texts,
    identities,
    indirect: flag,
    surplus: flag,
    isManager: flag,
  },
);

const service = fieldsOf<ServiceObservation>(
  { name: text },
  {
    ...common,
    shortName: text,
    consumersOf: text,
    expectedWorkers: figure,
    workerCount: figure,
    metrics: figures,
    auxiliary: flag,
    writers: identities,
    crashes: listOf(objectOf({ at: figure, reason: text })),
    exits: listOf(objectOf({ workerId: text, at: figure, how: text, reason: text }, { heldJobs: figure })),
  },
);

const queue = fieldsOf<QueueObservation>(
  {
    id: text,
    name: text,
    waiting: figure,
    active: figure,
    delayed: figure,
    failed: figure,
    paused: orNull(flag),
    oldestWaitSec: figure,
    jobsPerSec: figure,
    errorsPerSec: figure,
    consumers: figure,
  },
  {
    ...common,
    alias: text,
    pausedWorkers: text,
    problem: text,
    oldestActive: job,
    lastFinishedAt: figure,
    seenAt: figure,
    arrivalsPerSec: figure,
  },
);

const percentiles = objectOf({ p50Ms: figure, p95Ms: figure }, { p99Ms: figure });
const jobClass = fieldsOf<JobClassObservation>(
  { name: text, jobsPerSec: figure, errorsPerSec: figure, meanMs: figure },
  { queue: text, duration: percentiles, wait: percentiles, bounds },
);

const system = fieldsOf<SystemInfo>(
  { id: text, name: text, role: oneOf({ jobs: 1, keeper: 1 }) },
  {
    processMatch: objectOf({ startLagMs: figure }, { command: text }),
    queueSystem: text,
    hidesEmptyQueues: flag,
    hasOnlyPids: flag,
  },
);
const pending = listOf(objectOf({ kind: text }, { done: figure, activity: text, timeoutMs: figure, windowMs: figure }));
const observation = fieldsOf<Omit<Observation, 'past'>>(
  { system, workers: listOf(worker) },
  {
    ...common,
    services: listOf(service),
    queues: listOf(queue),
    jobClasses: listOf(jobClass),
    totals: figures,
    unknown: facts,
    pending,
    notices: texts,
  },
);

const status = objectOf({
  name: text,
  kind: text,
  looksFor: text,
  error: textOrNull,
  progress: textOrNull,
  seenAt: figure,
  retryAt: figure,
  notices: texts,
  searching: flag,
  unreadable: texts,
  state: oneOf<SourceStatus['state']>({ connecting: 1, connected: 1, stale: 1, retrying: 1 }),
});

const troubles = {
  down: 1,
  crashing: 1,
  errors: 1,
  stuck: 1,
  short: 1,
  memory: 1,
  busy: 1,
  backlog: 1,
  stale: 1,
} as const;
const onset = oneOf<Finding['onset']>({ known: 1, orEarlier: 1, unknown: 1 });
const finding = objectOf({
  id: text,
  kind: oneOf<Finding['kind']>({ ...troubles, unserved: 1, failed: 1, unreadable: 1, unreachable: 1, empty: 1 }),
  rowId: text,
  subject: text,
  text,
  since: figure,
  onset,
  unknown: flag,
  scope: oneOf<Finding['scope']>({ service: 1, queue: 1, system: 1, source: 1 }),
});

const serviceState = oneOf<ServiceState>({ ...troubles, unknown: 1, ok: 1, idle: 1 });

const checkFrame = objectOf(
  {
    scope: facts,
    thresholds: figures,
    readings: listOf(objectOf({ status, observations: listOf(observation) })),
    findings: listOf(finding),
    services: listOf(
      objectOf({ name: text, state: serviceState }, { metrics: allMetrics, bounds, workerCount: figure }),
    ),
    queues: listOf(objectOf({ id: text, growthPerSec: figure })),
  },
  {
    totals: objectOf({
      metrics: allMetrics,
      bounds,
      workers: figure,
      staleWorkers: figure,
      queued: figure,
      coveredServices: figure,
    }),
  },
);

export const checkEvent = objectOf(
  { kind: text, subject: text, text },
  { workers: figure, finding: objectOf({ id: text, since: figure, onset }) },
);

/** What is wrong with a frame, as in "findings.0.text must be text". */
export function faultIn(frame: unknown): string | null {
  const fault = checkFrame(frame);
  return fault && `${cleanName(fault.path.join('.')) || 'it'} must be ${fault.wanted}`;
}
