import { unique } from '../../collections.ts';
import { formatBoundCount, metricLabels } from '../../columns/common.ts';
import { drainCell, formatOldestWait } from '../../columns/queues.ts';
import { formatWorkerCount, serviceState } from '../../columns/services.ts';
import { findingText, stateCell, unjudgedText } from '../../columns/states.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { formatMetric } from '../../fleet/figures.ts';
import type { Subject } from '../../fleet/history.ts';
import type { Finding, Origin, QueueRow, ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';
import { whyUnknown } from '../../fleet/why-unknown.ts';
import { workerLabel } from '../../fleet/workers.ts';
import { type Bounds, type Metrics, metricNames } from '../../model/metrics.ts';
import { isPending } from '../../model/pending.ts';
import { formatClock, formatCount, formatDuration, formatList, formatWhen, unknown } from '../../text/format.ts';
import { muted, styled } from '../../text/styled.ts';
import { hasKeeper } from '../offers.ts';
import { type Entry, entries, paragraph, sections } from '../text/blocks.ts';
import { sparkline } from '../text/graph.ts';
import { type Line, pad, wrap } from '../text/line.ts';
import { describeOnset, findingLines } from '../time/finding-detail.ts';

/* What is known of a service, a worker or a queue: for its details page, and for the side pane. */

type Part = readonly [title: string, lines: readonly Line[]];

const boundWords = { atLeast: 'at least', atMost: 'at most', about: 'an estimate' } as const;
const mostJobsListed = 200;
const narrowestWithChanges = 64;

const trendCells = (width: number): number => Math.max(0, Math.min(60, width - (width < 64 ? 30 : 44)));

type Measured = {
  readonly metrics: Partial<Metrics>;
  readonly bounds?: Bounds;
  readonly origins: readonly Origin[];
  readonly workers?: readonly WorkerRow[];
  readonly workerCount?: number | null;
};

/** Each figure with its trend, or with why it is unknown. */
function figures(
  fleet: ViewSnapshot,
  subject: Subject,
  key: string,
  { metrics, bounds, origins, workers = [], workerCount }: Measured,
  width: number,
): Part {
  const cells = trendCells(width);
  const lines = metricNames.map((name): Entry => {
    const label = metricLabels[name];
    if (metrics[name] === undefined) return [label, null];
    if (metrics[name] === null) {
      const isKnownElsewhere = fleet.snapshot.totals.metrics[name] !== null;
      // Few systems have notifications, so their absence needs no explaining.
      if (name === 'notificationsPerSec' && !isKnownElsewhere) return [label, null];
      const systems = formatList(unique(origins.map(({ observation }) => observation.system.name)));
      const isSampling = origins.some(({ observation }) => isPending(observation, 'rates'));
      const fallback =
        workerCount === 0 ? 'no worker is running' : isSampling ? 'not measured yet' : `not reported by ${systems}`;
      return [label, [`${unknown} `, muted(`unknown: ${whyUnknown(origins, workers, name).join('; ') || fallback}`)]];
    }
    const bound = bounds?.[name];
    const trend = sparkline(fleet.trend(subject, key, name, cells), name);
    return [
      label,
      [...pad([formatMetric(name, metrics, bounds)], 10), trend, muted(bound ? `  ${boundWords[bound]}` : '')],
    ];
  });
  return [`Figures, and the last ${fleet.periodLabel}`, entries(lines, width)];
}

/** A row's findings, and what could not be judged of it. */
function findings(fleet: ViewSnapshot, scope: Finding['scope'], rowId: string, subject: string, width: number): Part {
  const own = fleet.snapshot.findings.filter((finding) => finding.scope === scope && finding.rowId === rowId);
  const gaps = fleet.unjudged.filter((gap) => gap.scope === scope && gap.subjects.includes(subject));
  // In the side pane, the list of what changed would push the figures out of sight.
  const dates = (finding: Finding): Line[] =>
    width < narrowestWithChanges
      ? entries([['Began', describeOnset(finding, fleet)]], width)
      : findingLines(finding, fleet, width);
  const lines = [
    ...own.flatMap((finding) => [...wrap([findingText(finding)], width), ...dates(finding)]),
    ...gaps.flatMap((gap) => wrap([unjudgedText(gap)], width)),
  ];
  return ['', lines];
}

function sources(origins: readonly Origin[], now: number, width: number): Part {
  const lines = origins.flatMap(({ source, observation, stale, seenAt }): Entry[] => [
    [
      observation.system.name,
      [source, styled('warning', stale ? `  not answering; last heard ${formatWhen(seenAt, now)}` : '')],
    ],
    ...(observation.notices ?? []).map((notice): Entry => ['', styled('warning', notice)]),
    ['', observation.unknown?.workers && muted(`workers: ${observation.unknown.workers}`)],
    ['', observation.unknown?.logs && muted(`logs: ${observation.unknown.logs}`)],
  ]);
  return ['Sources', entries(lines, width)];
}

const keeperSources: readonly Entry[] = [
  ['pm2', 'pm2://'],
  ['systemd', 'systemd://?unit=PATTERN'],
  ['Docker', 'docker://'],
  ['Kubernetes', 'kubernetes://'],
  ['Supervisord', 'supervisor:///path/to/socket'],
  ['none of these', 'start the workers with hivetop run'],
];

function missingKeeper({ workers, expectedWorkers }: ServiceRow, width: number): Part {
  const isKept = expectedWorkers !== null || workers.some(hasKeeper);
  const why = 'For its CPU, logs and restart, add what runs its workers as a source:';
  return ['To see and do more', isKept ? [] : [...paragraph(why, width), ...entries(keeperSources, width)]];
}

function runningJobs(workers: readonly WorkerRow[], now: number, width: number): Part {
  const jobs = workers.flatMap((worker) => worker.jobs.map((job) => ({ ...job, worker })));
  jobs.sort((a, b) => (a.startedAt ?? now) - (b.startedAt ?? now));
  const lines = jobs
    .slice(0, mostJobsListed)
    .map(
      ({ name, queue, startedAt, worker }): Entry => [
        formatDuration(startedAt === null ? null : now - startedAt),
        [name, muted(`${queue === null ? '' : `  from ${queue}`}  on ${workerLabel(worker)}`)],
      ],
    );
  return [`Running jobs (${formatCount(jobs.length)}), longest first`, entries(lines, width)];
}

export function describeService(row: ServiceRow, fleet: ViewSnapshot, width: number): Line[] {
  const { now } = fleet;
  const about: Entry[] = [
    ['Name', row.name],
    ['State', stateCell(serviceState(row, fleet), fleet.ageOf(row.seenAt), false)],
    ['Workers', formatWorkerCount(row)],
    [
      'Queues',
      row.queues.length > 0
        ? `${formatList(
            row.queues.map(({ name }) => name),
            20,
          )}; ${formatBoundCount(row.queued, row.bounds.queued)} waiting`
        : null,
    ],
    ...Object.entries(row.facts),
  ];
  const crashes = row.crashes.toSorted((a, b) => b.at - a.at).slice(0, 10);
  return sections([
    findings(fleet, 'service', row.name, row.label, width),
    ['', entries(about, width)],
    figures(fleet, 'service', row.name, row, width),
    [
      'Latest crashes',
      entries(
        crashes.map(({ at, reason }) => [formatClock(at), reason]),
        width,
      ),
    ],
    sources(row.origins, now, width),
    missingKeeper(row, width),
    runningJobs(row.workers, now, width),
  ]);
}

export function describeWorker(row: WorkerRow, fleet: ViewSnapshot, width: number): Line[] {
  const { now } = fleet;
  const origins = row.parts.map(({ origin }) => origin);
  const queues = unique(row.parts.flatMap(({ worker }) => worker.queues ?? []));
  const about: Entry[] = [
    ['Service', row.service],
    [
      'State',
      [stateCell(row.stale ? 'stale' : row.state, fleet.ageOf(row.seenAt), false), row.reason ? `: ${row.reason}` : ''],
    ],
    ['Name', row.pid === null ? workerLabel(row) : null],
    ['Host', row.host],
    ['Pool', row.pool === workerLabel(row) ? null : row.pool],
    ['Pid', row.pid?.toString()],
    ['Up for', row.startedAt === null ? null : formatDuration(now - row.startedAt)],
    ['Jobs running', row.busy === null ? null : formatCount(row.busy)],
    ['Queues', queues.length > 0 ? formatList(queues, 20) : null],
    ...row.parts.flatMap(({ worker }) => Object.entries(worker.facts ?? {})),
  ];
  return sections([
    ['', entries(about, width)],
    figures(fleet, 'worker', row.id, { ...row, origins, workers: [row] }, width),
    sources(origins, now, width),
    runningJobs([row], now, width),
  ]);
}

export function describeQueue(row: QueueRow, fleet: ViewSnapshot, width: number): Line[] {
  const { jobsPerSec, errorsPerSec, bounds, origin } = row;
  const count = (name: 'active' | 'delayed' | 'failed' | 'consumers'): string | null =>
    row[name] === null ? null : formatBoundCount(row[name], bounds?.[name]);
  const backlog = sparkline(fleet.trend('queue', row.id, 'waiting', trendCells(width)));
  const about: Entry[] = [
    ['Problem', row.problem && styled('bad', row.problem)],
    ['Paused', row.paused === null ? null : row.paused ? 'yes' : 'no'],
    ['Waiting', [...pad([formatBoundCount(row.waiting, row.bounds?.waiting)], 10), backlog]],
    ['Oldest wait', row.oldestWaitSec === null && !row.waiting ? null : formatOldestWait(row)],
    ['Empty in', row.waiting === 0 ? null : drainCell(row)],
    ['Active', count('active')],
    ['Delayed', count('delayed')],
    ['Failed', count('failed')],
    ['Workers', count('consumers')],
    ...Object.entries(row.facts ?? {}),
  ];
  return sections([
    findings(fleet, 'queue', row.id, row.name, width),
    ['', entries(about, width)],
    figures(fleet, 'queue', row.id, { metrics: { jobsPerSec, errorsPerSec }, bounds, origins: [origin] }, width),
    sources([origin], fleet.now, width),
  ]);
}
