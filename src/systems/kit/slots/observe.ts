import { groupBy } from '../../../collections.ts';
import type { Observation, ServiceObservation, WorkerObservation } from '../../../model/observation.ts';
import type { ExitHistory } from '../exit-history.ts';
import type { KeeperOptions } from '../keeper-options.ts';
import type { StreamCounts, Writer } from '../stream-counts.ts';
import { type Leaving, leavingWorker } from './leaving.ts';
import { runId } from './run.ts';
import type { Slot } from './slot.ts';

export type SlotFacts = Pick<KeeperOptions, 'queuesOf'> & {
  readonly host: string;
  readonly leaving: ReadonlyMap<string, Leaving>;
  readonly counts: StreamCounts;
  readonly exits: ExitHistory;
};

/** What only the keeper can say of a slot's worker. */
export type SlotCondition = Pick<WorkerObservation, 'state' | 'reason' | 'pool' | 'facts'> &
  Partial<Pick<WorkerObservation, 'metrics' | 'bounds'>>;

/** A slot's output is counted under its address. */
export function writerOf({ address, service, command, mayBeWrapped }: Slot): Writer {
  return { id: address, service, command, mayBeWrapped };
}

/** Nothing but its name and its work shows that a process which has ended cleanly was meant to stay. */
export function seemsToBeWorker({ service, command }: Slot): boolean {
  return Boolean(command?.profile) || /work|queue|consum|job/i.test(service);
}

/** The workers and services of a keeper that streams their output. Call it once in each poll: it reads the counts. */
export function observeSlots<Own extends Slot>(
  slots: readonly Own[],
  { host, leaving, counts, exits, queuesOf }: SlotFacts,
  conditionOf: (slot: Own) => SlotCondition,
): Pick<Observation, 'workers' | 'notices'> & { readonly services: readonly ServiceObservation[] } {
  counts.update(slots.filter(({ pid }) => pid !== null).map(writerOf));
  const workers = slots.map((slot): WorkerObservation => {
    const { address, label, service, program, pid, startedAt, command } = slot;
    const [condition, left] = [conditionOf(slot), leaving.get(address)];
    const figures = pid !== null && !left?.children.length ? counts.ofWorker(address) : undefined;
    const lastExit = exits.lastIn(service, address)?.reason;
    return {
      id: runId(slot),
      label,
      service,
      program,
      host,
      pid,
      startedAt,
      ...queuesOf(service, command),
      ...figures,
      ...condition,
      metrics: { ...figures?.metrics, ...condition.metrics },
      bounds: { ...figures?.bounds, ...condition.bounds },
      facts: {
        ...condition.facts,
        ...(lastExit && { 'Last exit': lastExit }),
        ...(command && { Command: command.summary }),
      },
      ...(left && leavingWorker(left, slot, host)),
    };
  });
  const services = Array.from(
    groupBy(workers, ({ service }) => service),
    ([name, own]): ServiceObservation => ({
      name,
      expectedWorkers: own.filter(({ state }) => state !== 'stopped').length,
      ...exits.ofService(name),
      ...counts.ofService(name),
    }),
  );
  return { workers, services, notices: counts.problem === null ? [] : [counts.problem] };
}
