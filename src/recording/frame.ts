import { isDeepStrictEqual } from 'node:util';
import { FleetFold, type SourceReading } from '../fleet/fold.ts';
import type { Finding, MergedFleet, Scope, ServiceRow, Snapshot, Totals } from '../fleet/snapshot.ts';
import type { Thresholds } from '../model/thresholds.ts';
import type { Json } from '../protocols/recording-format/patch.ts';
import { formatCount } from '../text/format.ts';
import { maskSecrets } from '../text/mask-values.ts';
import type { Fields } from '../text/wire.ts';

/**
 * One stored snapshot: what the sources said, and all that the fold drew from earlier ones. So it can be shown without
 * any frame before it.
 */
export type Frame = {
  readonly scope: Scope;
  readonly thresholds: Thresholds;
  readonly readings: readonly SourceReading[];
  readonly findings: readonly Finding[];
  /** Each one's state. Where workers were left out, also the figures that were summed over them. */
  readonly services: readonly (Pick<ServiceRow, 'name' | 'state'> & Partial<ServiceRow>)[];
  readonly queues: readonly { readonly id: string; readonly growthPerSec: number | null }[];
  /** Only where workers were left out. */
  readonly totals?: Totals;
};

export type FleetState = Pick<Frame, 'scope' | 'thresholds' | 'readings'> & { readonly snapshot: Snapshot };

/** Rows are found by these, so they are never masked. */
const nameKeys = new Set(['id', 'name', 'service', 'queue', 'queues', 'rowId', 'parentId', 'workerId', 'host']);

/** The further digits of a measured figure are noise, and would be most of a recording. */
function round(value: number): number | null {
  const size = Math.abs(value);
  if (!Number.isFinite(size)) return null;
  if (size < 1) return Number(value.toPrecision(3));
  const scale = size < 100 ? 100 : size < 10_000 ? 10 : 1;
  return Math.round(value * scale) / scale;
}

/** Most rows are the same objects from one poll to the next, and a patch then passes over their copies at once. */
const storedRows = new WeakMap<object, Json>();

function storedRow(row: unknown, key: string): Json {
  if (typeof row !== 'object' || row === null) return toStored(row, key);
  const stored = storedRows.get(row) ?? toStored(row, key);
  storedRows.set(row, stored);
  return stored;
}

/** A copy for the file: rounded, and with passwords masked. */
export function toStored(value: unknown, key = ''): Json {
  if (typeof value === 'number') return Number.isInteger(value) ? value + 0 : round(value);
  if (typeof value === 'string') return nameKeys.has(key) ? value : maskSecrets(value, 'prose');
  if (typeof value !== 'object' || value === null) return typeof value === 'boolean' ? value : null;
  if (Array.isArray(value)) return value.map((item) => storedRow(item, key));
  // The rates have been made from them. That there are counters still decides how rows are merged.
  if (key === 'counters') return { at: 0 };
  const copy: Record<string, Json> = {};
  for (const name in value) {
    const member = (value as Fields)[name];
    if (member !== undefined) copy[name] = toStored(member, name);
  }
  return copy;
}

/** Keeps some workers of each service, those in trouble first. */
function withFewerWorkers(frame: Frame, { services, workers, totals }: Snapshot, limit: number): Frame {
  const share = Math.ceil(limit / services.length);
  const rows = services.flatMap((row) =>
    [...row.unsettled.slice(0, share), ...row.workers.slice(0, share)].slice(0, share),
  );
  const kept = new Set(rows.flatMap(({ parts }) => parts.map(({ worker }) => worker)));
  const notice = `of ${formatCount(workers.length)} workers, only some are listed at this time; hivetop record keeps all`;
  return {
    ...frame,
    readings: frame.readings.map(({ status, observations }) => ({
      status: { ...status, notices: [...status.notices, notice] },
      observations: observations.map((one) => ({ ...one, workers: one.workers.filter((row) => kept.has(row)) })),
    })),
    services: services.map(({ name, state, metrics, bounds, workerCount }) => {
      return { name, state, metrics, bounds, workerCount };
    }),
    totals,
  };
}

export function makeFrame({ scope, thresholds, readings, snapshot }: FleetState, maxWorkers: number): Json {
  const frame: Frame = {
    scope,
    thresholds,
    readings: readings.map(({ status, observations }, at) => ({
      status: snapshot.sources[at] ?? status,
      observations: observations.map((observation) => ({ ...observation, past: undefined })),
    })),
    findings: snapshot.findings,
    services: snapshot.services.map(({ name, state }) => ({ name, state })),
    queues: snapshot.queues.map(({ id, growthPerSec }) => ({ id, growthPerSec })),
  };
  return toStored(snapshot.workers.length > maxWorkers ? withFewerWorkers(frame, snapshot, maxWorkers) : frame);
}

function isSameScope(a: Scope, b: Scope): boolean {
  return isSamePlace(a, b) && a.service === b.service;
}

export function isSamePlace(a: Scope, b: Scope): boolean {
  return a.host === b.host && a.pool === b.pool;
}

/** A frame is seen through the scope that it was stored with, narrowed by the reader's. */
export function narrow(stored: Scope, { host, pool, service }: Scope): Scope {
  return { host: host ?? stored.host, pool: pool ?? stored.pool, service: service ?? stored.service };
}

function findingsIn({ services, queues, sharedCounters }: MergedFleet, findings: readonly Finding[]): Finding[] {
  const rows = {
    service: new Set(services.map(({ name }) => name)),
    queue: new Set(queues.map(({ id }) => id)),
    system: new Set(sharedCounters.map(({ id }) => id)),
  };
  return findings.filter(({ scope, rowId }) => scope === 'source' || rows[scope].has(rowId));
}

/** Makes snapshots of frames. Rows that two frames share are merged once. */
export class FrameMerger {
  #last: { readonly scope: Scope; readonly fold: FleetFold } | undefined;

  constructor(private readonly scope: Scope) {}

  snapshotOf(frame: Frame, time: number): Snapshot {
    const { readings, thresholds } = frame;
    const wanted = narrow(frame.scope, this.scope);
    if (!this.#last || !isDeepStrictEqual(this.#last.scope, wanted))
      this.#last = { scope: wanted, fold: new FleetFold(wanted, thresholds) };
    const { scope, fold } = this.#last;
    const growth = new Map(frame.queues.map(({ id, growthPerSec }) => [id, growthPerSec]));
    const fleet = fold.merge(readings, scope, time, (id) => growth.get(id) ?? null);
    const sources = readings.map(({ status }) => status);
    if (!isSamePlace(scope, frame.scope)) return { ...fleet, ...judgeAgain(frame, fleet, scope, time), time, sources };
    const stored = new Map(frame.services.map((service) => [service.name, service]));
    const services = fleet.services.map((row) => ({ ...row, ...stored.get(row.name) }));
    if (!isSameScope(scope, frame.scope))
      return { ...fleet, services, findings: findingsIn(fleet, frame.findings), time, sources };
    return { ...fleet, services, totals: frame.totals ?? fleet.totals, findings: frame.findings, time, sources };
  }
}

/** A service may be well at one host and not at another, so what was found of the whole of it does not carry over. */
function judgeAgain(
  frame: Frame,
  fleet: MergedFleet,
  scope: Scope,
  time: number,
): Pick<Snapshot, 'services' | 'findings'> {
  const { services, findings } = new FleetFold(scope, frame.thresholds).step(frame.readings, time);
  const stored = new Map(findingsIn(fleet, frame.findings).map((finding) => [finding.id, finding]));
  const judged = findings.map((finding) => ({ ...finding, ...stored.get(finding.id), text: finding.text }));
  for (const { id } of judged) stored.delete(id);
  return { services, findings: [...judged, ...[...stored.values()].filter(({ scope }) => scope !== 'service')] };
}
