import { getOrAdd } from '../collections.ts';
import type { WholeFleet } from '../fleet/fleet.ts';
import type { ServiceRow, WorkerRow } from '../fleet/snapshot.ts';
import { idsWithin } from './nesting.ts';

/** Something that goes unserved when all its workers are out: a service, one of its programs, or a queue. */
export type Duty = {
  readonly key: string;
  readonly kind: 'service' | 'program' | 'queue';
  /** For a sentence: "queue payments". */
  readonly label: string;
  /** Of a service that serves no caller, so a short absence is not downtime. */
  readonly isAuxiliary: boolean;
  readonly workers: WorkerRow[];
};

function* dutiesOf(service: ServiceRow, row: WorkerRow): Iterable<Omit<Duty, 'workers' | 'isAuxiliary'>> {
  yield { key: service.name, kind: 'service', label: service.label };
  const program = row.parts.find(({ worker }) => worker.program !== undefined)?.worker.program;
  if (program !== undefined) {
    yield { key: `${service.name}\nprogram ${program}`, kind: 'program', label: `${program} of ${service.label}` };
  }
  // Job systems come last, and know best. A keeper's name for a queue says nothing beyond its own service.
  const part = row.parts.findLast(({ worker }) => worker.queues?.length);
  const owner = part?.origin.hasQueues ? part.origin.key : service.name;
  for (const queue of part?.worker.queues ?? []) {
    yield { key: `${owner}\nqueue ${queue}`, kind: 'queue', label: `queue ${queue}` };
  }
}

/** Every duty in the fleet, with the workers that have it. */
export function findDuties({ services }: WholeFleet): Duty[] {
  const duties = new Map<string, Duty>();
  for (const service of services) {
    for (const row of service.workers) {
      for (const duty of dutiesOf(service, row)) {
        getOrAdd(duties, duty.key, () => ({ ...duty, isAuxiliary: service.auxiliary, workers: [] })).workers.push(row);
      }
    }
  }
  return [...duties.values()];
}

/** Those whose absence is downtime. */
export function outages(duties: readonly Duty[]): Duty[] {
  return duties.filter(({ isAuxiliary }) => !isAuxiliary);
}

/** Their names, without the programs and queues whose workers are all in a service that is named. */
export function dutyLabels(duties: readonly Duty[]): string[] {
  const named = new Set(duties.flatMap(({ kind, workers }) => (kind === 'service' ? workers : [])));
  return duties
    .filter(({ kind, workers }) => kind === 'service' || !workers.every((row) => named.has(row)))
    .map(({ label }) => label);
}

/** The duties that are served now, and would not be with these workers out, and those inside them. */
export function leftUnserved(fleet: WholeFleet, isOut: (row: WorkerRow) => boolean): Duty[] {
  const out = idsWithin(fleet, isOut);
  return findDuties(fleet).filter(({ workers }) => {
    const serving = workers.filter((row) => row.state === 'running' && !row.stale);
    return serving.length > 0 && serving.every(({ id }) => out.has(id));
  });
}
