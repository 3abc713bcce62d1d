import { type Bounds, metricNames } from '../../model/metrics.ts';
import type { WorkerExit, WorkerState } from '../../model/observation.ts';
import { asPid } from '../../process/pid.ts';
import { cleanName } from '../../text/clean.ts';
import { asAmount, asFields, asName, type Fields } from '../../text/wire.ts';
import {
  type Ack,
  type Crash,
  type JobFigures,
  maxWorkers,
  type Order,
  type PoolStatus,
  protocolVersion,
  type ServiceStatus,
  type SupervisionSpec,
  stopKinds,
  type WorkerStatus,
  workerVerbs,
} from './protocol.ts';

/* Readers for the pool protocol. Each gives null for a message that cannot be used. */

const states: readonly WorkerState[] = ['starting', 'running', 'draining', 'stuck', 'stopped', 'failed'];
const latestTime = 8e15;
const maxStatusWorkers = 20_000;

function oneOf<T>(choices: readonly T[], value: unknown): T | undefined {
  return choices.find((choice) => choice === value);
}

function listOf<T>(value: unknown, decode: (item: unknown) => T | null): T[] {
  return Array.isArray(value) ? value.map(decode).filter((item) => item !== null) : [];
}

function recordsOf<T>(value: unknown, decode: (item: Fields) => T | null): T[] {
  return listOf(value, (item) => decode(asFields(item) ?? {}));
}

function asSentence(value: unknown): string | null {
  return typeof value === 'string' && value !== '' ? cleanName(value, 500) : null;
}

export function asTime(value: unknown): number | null {
  const time = asAmount(value);
  return time !== null && time < latestTime ? time : null;
}

export function decodeFigures(fields: Fields): JobFigures {
  const load = asAmount(fields.loadPercent);
  return {
    jobsPerSec: asAmount(fields.jobsPerSec),
    errorsPerSec: asAmount(fields.errorsPerSec),
    loadPercent: load && Math.min(100, load),
    busy: asAmount(fields.busy),
    p50Ms: asAmount(fields.p50Ms),
    p95Ms: asAmount(fields.p95Ms),
  };
}

function decodeBounds(fields: Fields | null): Bounds | undefined {
  if (!fields) return undefined;
  const bounds = metricNames.map((name) => [name, oneOf(['atLeast', 'atMost', 'about'], fields[name])]);
  return Object.fromEntries(bounds.filter(([, bound]) => bound));
}

function decodeWorker(fields: Fields): WorkerStatus | null {
  const id = asName(fields.id ?? fields.pid);
  if (id === null) return null;
  return {
    id,
    pid: asPid(fields.pid),
    startedAt: asTime(fields.startedAt),
    state: oneOf(states, fields.state) ?? 'running',
    reason: asSentence(fields.reason) ?? undefined,
    cpuPercent: asAmount(fields.cpuPercent),
    memoryBytes: asAmount(fields.memoryBytes),
    childPids: listOf(fields.childPids, asPid),
    surplus: fields.surplus === true,
    bounds: decodeBounds(asFields(fields.bounds)),
    onStop: oneOf(stopKinds, fields.onStop),
    signal: asName(fields.signal) ?? undefined,
    stopRefusal: asSentence(fields.stopRefusal) ?? undefined,
    // Last, as V8 is ten times slower to add fields after a spread.
    ...decodeFigures(fields),
  };
}

function decodeCrash(fields: Fields): Crash | null {
  const at = asTime(fields.at);
  return at === null ? null : { at, reason: asSentence(fields.reason) ?? 'no reason given' };
}

function decodeExit(fields: Fields): WorkerExit | null {
  const [ended, workerId] = [decodeCrash(fields), asName(fields.workerId)];
  const how = oneOf(['clean', 'error', 'signal'] as const, fields.how) ?? 'unknown';
  if (!ended || workerId === null) return null;
  return {
    ...ended,
    workerId,
    how,
    asked: fields.asked === true || undefined,
    heldJobs: asAmount(fields.heldJobs) ?? undefined,
  };
}

function decodeSupervision(fields: Fields | null): SupervisionSpec | undefined {
  const count = asAmount(fields?.count);
  if (!fields || count === null) return undefined;
  return {
    count: Math.min(maxWorkers, Math.floor(count)),
    signal: asName(fields.signal) ?? 'TERM',
    stopFirst: fields.stopFirst === true,
    settleMs: asAmount(fields.settleMs) ?? 5000,
    killAfterMs: asAmount(fields.killAfterMs),
    crashes: recordsOf(fields.crashes, decodeCrash),
    exits: Array.isArray(fields.exits) ? recordsOf(fields.exits, decodeExit) : undefined,
  };
}

function decodeService(fields: Fields): ServiceStatus | null {
  const name = asName(fields.name);
  if (name === null) return null;
  return {
    name,
    queues: listOf(fields.queues, asName),
    workers: [...new Map(recordsOf(fields.workers, decodeWorker).map((worker) => [worker.id, worker])).values()],
    keeping: decodeSupervision(asFields(fields.keeping)),
  };
}

function decodeAck(fields: Fields): Ack | null {
  const id = asName(fields.id);
  if (id === null) return null;
  return { id, error: asSentence(fields.error) ?? undefined, heldBy: asName(fields.heldBy) ?? undefined };
}

function countRows(services: readonly unknown[]): number {
  return services.reduce((sum: number, service) => {
    const workers = asFields(service)?.workers;
    return sum + Math.max(1, Array.isArray(workers) ? workers.length : 0);
  }, 0);
}

export function decodeStatus(fields: Fields | null): PoolStatus | null {
  if (fields?.v !== protocolVersion || !Array.isArray(fields.services)) return null;
  if (countRows(fields.services) > maxStatusWorkers) return null;
  const { id } = fields;
  const host = asName(fields.host);
  const time = asTime(fields.time);
  // The id becomes part of keys and topics.
  if (typeof id !== 'string' || !/^[\w-]{1,100}$/.test(id) || host === null || time === null) return null;
  return {
    v: protocolVersion,
    id,
    host,
    pool: asName(fields.pool),
    time,
    services: recordsOf(fields.services, decodeService),
    refusal: asSentence(fields.refusal) ?? undefined,
    acks: recordsOf(fields.acks, decodeAck),
    notices: listOf(fields.notices, asSentence).slice(0, 10),
  };
}

export function decodeOrder(fields: Fields): Order | null {
  const { action, count } = fields;
  const [service, worker, holder] = [asName(fields.service), asName(fields.worker), asName(fields.holder)];
  if (service === null) return null;
  if (action === 'lease' || action === 'release') return holder === null ? null : { service, action, holder };
  if (action === 'scale') {
    const fits = typeof count === 'number' && Number.isInteger(count) && count >= 0 && count <= maxWorkers;
    return fits ? { service, action, count } : null;
  }
  const verb = oneOf(workerVerbs, action);
  return verb && worker !== null ? { service, action: verb, worker } : null;
}
