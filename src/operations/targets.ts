import { unique } from '../collections.ts';
import { UsageError } from '../errors.ts';
import type { WholeFleet } from '../fleet/fleet.ts';
import { isAt, isNamed } from '../fleet/merge.ts';
import type { Origin, Scope, ServiceRow, WorkerRow } from '../fleet/snapshot.ts';
import type { SessionOptions } from '../session.ts';
import { formatList } from '../text/format.ts';
import { suggestion } from '../text/suggest.ts';

/** Which workers an action is for. Every part must match exactly; none is a regex. */
export type Target = Scope & {
  readonly pid?: number;
  /** Row ids, as picked on the screen. */
  readonly workerIds?: readonly string[];
  /** Needed when nothing else is given. */
  readonly all?: boolean;
};

/** The error for a name that matches nothing, with the nearest one that would. */
export function noSuch(noun: string, name: string, known: readonly (string | null)[]): UsageError {
  const names = unique(known).filter((candidate) => candidate !== null);
  const hint = suggestion(name, names) || (names.length > 0 ? `; there is ${formatList(names)}` : '');
  return new UsageError(`no ${noun} is called "${name}"${hint}`);
}

export function findService({ services }: WholeFleet, name: string): ServiceRow {
  const service = services.find((row) => row.name === name) ?? services.find((row) => isNamed(row, name));
  if (!service)
    throw noSuch(
      'service',
      name,
      services.map((row) => row.label),
    );
  return service;
}

function describeTarget({ service, pool, host, pid }: Target): string {
  return Object.entries({ service, pool, host, pid })
    .flatMap(([noun, value]) => (value === undefined ? [] : [`${noun} ${value}`]))
    .join(', ');
}

/** Throws a UsageError that names the part of the scope that matches nothing. */
export function checkScope(fleet: WholeFleet, { service, host, pool }: Scope): void {
  if (service !== undefined) findService(fleet, service);
  for (const [noun, name] of [
    ['host', host],
    ['pool', pool],
  ] as const) {
    if (name === undefined) continue;
    const known = fleet.workers.map((row) => row[noun]);
    if (!known.includes(name)) throw noSuch(noun, name, known);
  }
}

export function requireTarget(target: Target): void {
  if (describeTarget(target) || target.workerIds || target.all) return;
  throw new UsageError('say which workers, with --service, --pool, --host or --pid; for all of them, --all');
}

/** What a command must wait for before it acts on these workers. A keeper lists all of its own, with no search. */
export function sessionNeeds({ service }: Target): SessionOptions {
  const isKept = (row: ServiceRow): boolean =>
    service !== undefined &&
    isNamed(row, service) &&
    row.origins.some(({ observation }) => observation.system.role === 'keeper');
  return { needs: 'workers', acting: true, changes: true, isEnough: ({ services }) => services.some(isKept) };
}

/** The systems that know the target's service or its queues. Undefined where it could be any. */
export function systemsOf({ services }: WholeFleet, { service: name }: Target): Origin[] | undefined {
  const service = services.find((row) => name !== undefined && isNamed(row, name));
  return service && [...service.origins, ...service.queues.map(({ origin }) => origin)];
}

export function hasPid(row: WorkerRow, pid: number): boolean {
  return row.parts.some(({ worker }) => worker.pid === pid);
}

/** Never empty: a target that matches nothing is a UsageError. */
export function findWorkers(fleet: WholeFleet, target: Target): WorkerRow[] {
  const { pid } = target;
  const ids = target.workerIds && new Set(target.workerIds);
  requireTarget(target);
  checkScope(fleet, target);
  const candidates = target.service === undefined ? fleet.workers : findService(fleet, target.service).workers;
  const rows = candidates.filter(
    (row) => isAt(row, target) && (!ids || ids.has(row.id)) && (pid === undefined || hasPid(row, pid)),
  );
  if (ids && rows.length < ids.size) throw new UsageError('a chosen worker has gone; choose again');
  if (rows.length === 0) throw new UsageError(`no worker matches ${describeTarget(target) || '--all'}`);
  const hosts = unique(rows.map((row) => row.host ?? '?'));
  if (pid !== undefined && hosts.length > 1) {
    throw new UsageError(`pid ${pid} is on several hosts (${formatList(hosts)}); add --host`);
  }
  return rows;
}
