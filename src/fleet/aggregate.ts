import {
  type Bounds,
  isUsage,
  type MetricName,
  type Metrics,
  metricNames,
  noBounds,
  unknownMetrics,
} from '../model/metrics.ts';
import type { Claim } from './claims.ts';
import type { WorkerRow } from './snapshot.ts';
import { hasProcess } from './workers.ts';

export type Figures = { readonly metrics: Metrics; readonly bounds: Bounds };

/** A worker, a service or a claim. Its load weighs as much as the workers it stands for. */
export type Term = {
  readonly metrics?: Partial<Metrics>;
  readonly bounds?: Bounds;
  readonly workerCount?: number | null;
};

type Sum = { readonly value: number | null; readonly bound: Bounds[MetricName]; readonly complete: boolean };

function widen(bound: Bounds[MetricName], other: Bounds[MetricName]): Bounds[MetricName] {
  return bound && other && bound !== other ? 'about' : (bound ?? other);
}

/** Load is a mean and the rest are sums. A sum with unknown terms is a lower bound. */
function sum(terms: readonly Term[], name: MetricName): Sum {
  const isMean = name === 'loadPercent';
  let total = 0;
  let weights = 0;
  let complete = true;
  let bound: Bounds[MetricName];
  for (let at = 0; at < terms.length; at++) {
    const term = terms[at] as Term;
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
  if (weights === 0) return { value: null, bound: undefined, complete: false };
  if (!complete && !isMean) bound = widen(bound, 'atLeast');
  return { value: isMean ? total / weights : total, bound, complete };
}

function figures(sumOf: (name: MetricName) => Sum): Figures {
  const metrics: Record<MetricName, number | null> = { ...unknownMetrics };
  const bounds: Partial<Record<MetricName, Bounds[MetricName]>> = {};
  for (const name of metricNames) {
    const { value, bound } = sumOf(name);
    metrics[name] = value;
    if (bound) bounds[name] = bound;
  }
  return { metrics, bounds };
}

function claimTerm({ report, rows }: Claim): Term {
  return { metrics: report.metrics, bounds: report.bounds, workerCount: report.workerCount ?? rows.length };
}

function coveredBy(claims: readonly Claim[]): Set<WorkerRow> {
  return new Set(claims.flatMap((claim) => claim.rows));
}

/** Where a keeper counts a figure for the same workers as their queue does, the queue's is dropped. */
function withoutDoubles(claims: readonly Claim[], name: MetricName): readonly Claim[] {
  const isStandIn = (claim: Claim): boolean => claim.report.standsInForQueue !== undefined;
  const counted = coveredBy(
    claims.filter((claim) => !isStandIn(claim) && typeof claim.report.metrics?.[name] === 'number'),
  );
  return claims.filter((claim) => !isStandIn(claim) || !claim.rows.some((row) => counted.has(row)));
}

/** The figures of any group of workers. A claim replaces the rows it covers, so nothing is counted twice. */
export function groupFigures(rows: readonly WorkerRow[], claims: readonly Claim[] = []): Figures {
  const live = rows.filter(hasProcess);
  const withFigures = claims.filter((claim) => claim.report.metrics);
  if (withFigures.length === 0) return figures((name) => sum(live, name));
  return figures((name) => {
    const fromRows = sum(live, name);
    const given = withFigures.filter((claim) => claim.report.metrics?.[name] !== undefined);
    if (given.length === 0) return fromRows;
    const speaking = withoutDoubles(given, name);
    const covered = coveredBy(speaking);
    const fromClaims = sum([...speaking.map(claimTerm), ...live.filter((row) => !covered.has(row))], name);
    return fromClaims.value === null || (!fromClaims.complete && fromRows.complete) ? fromRows : fromClaims;
  });
}

/** The figures of several services, with the claims that span them. */
export function fleetFigures(
  services: readonly (Term & { readonly workers: readonly WorkerRow[]; readonly auxiliary: boolean })[],
  spanning: readonly Claim[],
): Figures {
  return figures((name) => {
    const speaking = spanning.filter((claim) => typeof claim.report.metrics?.[name] === 'number');
    const covered = coveredBy(speaking);
    const terms = services.flatMap((service): Term | Term[] => {
      // An auxiliary service's "jobs" are the system's own chatter.
      if (service.auxiliary && !isUsage(name)) return [];
      // A service that is known to have no process adds nothing, rather than something unknown.
      if (service.workerCount === 0 && service.metrics?.[name] === null) return [];
      if (covered.size === 0 || !service.workers.some((row) => covered.has(row))) return service;
      return service.workers.filter((row) => hasProcess(row) && !row.stale && !covered.has(row));
    });
    return sum([...speaking.map(claimTerm), ...terms], name);
  });
}
