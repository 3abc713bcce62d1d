import {
  type Bound,
  type Bounds,
  isUsage,
  type MetricName,
  type Metrics,
  metricNames,
  noBounds,
  unknownMetrics,
} from '../model/metrics.ts';
import type { GroupMetrics } from './group-metrics.ts';
import type { WorkerRow } from './snapshot.ts';
import { hasProcess } from './workers.ts';

export type Figures = { readonly metrics: Metrics; readonly bounds: Bounds };

/** A worker, a service or a group. Its load weighs as much as the workers it stands for. */
export type Term = {
  readonly metrics?: Partial<Metrics>;
  readonly bounds?: Bounds;
  readonly workerCount?: number | null;
};

export type Sum = { readonly value: number | null; readonly bound: Bound | undefined };

export function widen(bound: Bound | undefined, other: Bound | undefined): Bound | undefined {
  return bound && other && bound !== other ? 'about' : (bound ?? other);
}

/** What a figure is worth when some of its terms are missing. */
function partial(name: keyof Bounds, bound: Bound | undefined): Bound | undefined {
  return widen(bound, name === 'loadPercent' ? 'about' : 'atLeast');
}

/** Whether the truth may be higher than a figure with this bound. */
export function mayBeHigher(bound: Bound | undefined): boolean {
  return bound === 'atLeast' || bound === 'about';
}

export function mayBeLower(bound: Bound | undefined): boolean {
  return bound === 'atMost' || bound === 'about';
}

/** With unknown terms, or where `isPartial` says that some are missing, it is a lower bound. */
export function sumCounts(terms: readonly Sum[], isPartial = false): Sum {
  let value: number | null = null;
  let bound: Bound | undefined = isPartial ? 'atLeast' : undefined;
  for (const term of terms) {
    if (term.value !== null) value = (value ?? 0) + term.value;
    bound = widen(bound, term.value === null ? 'atLeast' : term.bound);
  }
  return { value, bound: value === null ? undefined : bound };
}

/** Load is a mean and the rest are sums. */
function sum(terms: readonly Term[], name: MetricName): Sum {
  const isMean = name === 'loadPercent';
  let total = 0;
  let weights = 0;
  let complete = true;
  let bound: Bound | undefined;
  for (const term of terms) {
    const value = term.metrics?.[name];
    if (typeof value !== 'number') {
      complete = false;
      continue;
    }
    const weight = isMean ? term.workerCount || 1 : 1;
    total += value * weight;
    weights += weight;
    if (term.bounds !== noBounds) bound = widen(bound, term.bounds?.[name]);
  }
  if (weights === 0) return { value: null, bound: undefined };
  return { value: isMean ? total / weights : total, bound: complete ? bound : partial(name, bound) };
}

function figures<Terms>(
  sumOf: (terms: Terms, groups: readonly GroupMetrics[], name: MetricName) => Sum,
  terms: Terms,
  groups: readonly GroupMetrics[],
  isPartial: boolean,
): Figures {
  const metrics: Record<MetricName, number | null> = { ...unknownMetrics };
  let bounds = noBounds;
  for (const name of metricNames) {
    const { value, bound } = sumOf(terms, groups, name);
    metrics[name] = value;
    if (value !== null && (bound || isPartial))
      bounds = { ...bounds, [name]: isPartial ? partial(name, bound) : bound };
  }
  return { metrics, bounds };
}

/** `bounds` with those of the two counts. */
export function withCountBounds(bounds: Bounds, workers: Sum, queued: Sum): Bounds {
  if (!workers.bound && !queued.bound) return bounds;
  return { ...bounds, ...(workers.bound && { workers: workers.bound }), ...(queued.bound && { queued: queued.bound }) };
}

function groupTerm({ observed, rows }: GroupMetrics): Term {
  return { metrics: observed.metrics, bounds: observed.bounds, workerCount: observed.workerCount ?? rows.length };
}

/** Lower is better: a job system's exact figure, a keeper's, a job system's bound, a queue's, and last none. */
function rank({ origin, observed }: GroupMetrics, name: MetricName): number {
  if (typeof observed.metrics?.[name] !== 'number') return 4;
  if (observed.consumersOf !== undefined) return 3;
  if (origin.observation.system.role === 'keeper') return 1;
  return observed.bounds?.[name] ? 2 : 0;
}

/** Of groups that count the same workers, only the best is kept. Several queues of one worker do add up. */
function withoutOverlap(
  groups: readonly GroupMetrics[],
  name: MetricName,
): { terms: Term[]; covered: Map<WorkerRow, GroupMetrics> } {
  const covered = new Map<WorkerRow, GroupMetrics>();
  const terms: Term[] = [];
  for (const group of groups.toSorted((a, b) => rank(a, name) - rank(b, name))) {
    const overlaps = (other: GroupMetrics | undefined): boolean =>
      other !== undefined && (other.observed.consumersOf === undefined || group.observed.consumersOf === undefined);
    if (group.rows.some((row) => overlaps(covered.get(row)))) continue;
    for (const row of group.rows) covered.set(row, group);
    terms.push(groupTerm(group));
  }
  return { terms, covered };
}

/** Counts from output with no workers to go with them, as in a log file, may be of jobs that others count too. */
function mayRepeatOthers({ origin, rows }: GroupMetrics): boolean {
  return rows.length === 0 && origin.observation.system.role === 'keeper';
}

function groupSum(live: readonly WorkerRow[], groups: readonly GroupMetrics[], name: MetricName): Sum {
  const fromRows = sum(live, name);
  const all = groups.filter((group) => group.observed.metrics?.[name] !== undefined);
  if (all.length === 0) return fromRows;
  const counted = all.filter((group) => !mayRepeatOthers(group));
  const isKnown = fromRows.value !== null || counted.some((group) => group.observed.metrics?.[name] !== null);
  const given = isKnown ? counted : all;
  const { terms, covered } = withoutOverlap(given, name);
  const fromGroups = sum([...terms, ...live.filter((row) => !covered.has(row))], name);
  const areRowsBetter = mayBeHigher(fromGroups.bound) && fromRows.value !== null && !mayBeHigher(fromRows.bound);
  return fromGroups.value === null || areRowsBetter ? fromRows : fromGroups;
}

/** The figures of any workers. A group's figure replaces those of the rows it covers, so nothing is counted twice. */
export function groupFigures(
  rows: readonly WorkerRow[],
  groups: readonly GroupMetrics[] = [],
  isPartial = false,
): Figures {
  const live = rows.every(hasProcess) ? rows : rows.filter(hasProcess);
  return figures(groupSum, live, groups, isPartial);
}

type ServiceTerm = Term & { readonly workers: readonly WorkerRow[]; readonly auxiliary: boolean };

function fleetSum(services: readonly ServiceTerm[], spanning: readonly GroupMetrics[], name: MetricName): Sum {
  const given = spanning.filter((group) => typeof group.observed.metrics?.[name] === 'number');
  const { terms, covered } = withoutOverlap(given, name);
  for (const service of services) {
    // An auxiliary service's "jobs" are the system's own messages.
    if (service.auxiliary && !isUsage(name)) continue;
    // A service that is known to have no process adds nothing, rather than something unknown.
    if (service.workerCount === 0 && service.metrics?.[name] === null) continue;
    if (covered.size === 0 || !service.workers.some((row) => covered.has(row))) terms.push(service);
    else for (const row of service.workers) if (hasProcess(row) && !row.stale && !covered.has(row)) terms.push(row);
  }
  return sum(terms, name);
}

/** The figures of several services, with the groups that span them. */
export function fleetFigures(
  services: readonly ServiceTerm[],
  spanning: readonly GroupMetrics[],
  isPartial = false,
): Figures {
  return figures(fleetSum, services, spanning, isPartial);
}
