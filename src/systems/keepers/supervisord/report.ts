import { groupBy } from '../../../collections.ts';
import type { Observation, ServiceObservation, WorkerObservation } from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import { formatList } from '../../../text/format.ts';
import type { Daemon, Remains } from './daemon.ts';
import type { SlotHistory } from './history.ts';
import type { JobRates } from './output/job-rates.ts';
import type { Departure } from './signal-book.ts';
import { programKey, runId, type Slot, slotLabel } from './slots.ts';

type Observed = {
  readonly daemon: Daemon;
  readonly host: string;
  readonly history: SlotHistory;
  readonly rates: JobRates;
};

type Condition = Pick<WorkerObservation, 'state' | 'reason' | 'busy'>;

const fromOutput =
  "Supervisord counts no jobs. They are counted from a worker's log file once a pattern has matched there: add ?ok=REGEX&fail=REGEX to the URL. Workers that share a file are counted only as a service";
/** Crashes age, and the daemon's clock may be set. */
const keepReportMs = 10_000;
const elsewhere = 'Supervisord does not measure it; run hivetop on the same machine';

/** A lone program that ends with an expected status is taken for a one-off task, unless it was asked to leave. */
function hasFinished(daemon: Daemon, slot: Slot, siblings: readonly Slot[]): boolean {
  if (slot.error !== null || daemon.programOf(slot)?.command.laravel) return false;
  if (siblings.some((other) => other !== slot && programKey(other) === programKey(slot))) return false;
  return ![...daemon.book.read().values()].some(
    ({ address, start }) => address === slot.address && start === slot.start,
  );
}

function conditionOf(
  { daemon, history }: Observed,
  slot: Slot,
  siblings: readonly Slot[],
  asked: Departure | undefined,
): Condition {
  if (asked) {
    const left = daemon.local ? asked.workers.filter((pid) => daemon.processes.isAlive(pid)).length : 0;
    return { state: 'draining', reason: 'asked to leave', ...(asked.workers.length > 0 && { busy: left }) };
  }
  if (slot.state === 'RUNNING') return { state: 'running' };
  if (slot.state === 'STARTING') return { state: 'starting' };
  if (slot.state === 'STOPPING')
    return { state: 'draining', reason: 'Supervisord is stopping it, and kills it after stopwaitsecs' };
  if (slot.state === 'STOPPED') return { state: 'stopped', reason: slot.start === 0 ? 'not started' : undefined };
  const exit = history.lastExit(slot);
  if (slot.state === 'EXITED') {
    const reason = `EXITED: ${exit ?? (slot.exitStatus < 0 ? 'ended by a signal' : `exit status ${slot.exitStatus}`)}`;
    return { state: hasFinished(daemon, slot, siblings) ? 'stopped' : 'failed', reason };
  }
  const cause = exit && slot.error?.startsWith('Exited too quickly') ? `exited too quickly (${exit})` : slot.error;
  return { state: slot.pid === null ? 'failed' : 'stuck', reason: cause ? `${slot.state}: ${cause}` : slot.state };
}

/** Until the old worker's children have gone, the slot is still that worker's. */
function lingering({ departure, pids }: Remains, slot: Slot): Partial<WorkerObservation> {
  const successor = slot.pid === null ? '' : `; its successor, pid ${slot.pid}, has started`;
  return {
    id: runId(departure),
    pid: departure.pid,
    state: 'draining',
    reason: `it has gone, but its child ${formatList(pids.map(String))} is still running${successor}`,
    childPids: pids,
    metrics: {},
    busy: undefined,
  };
}

function buildReport(observed: Observed): Observation {
  const { daemon, host, history, rates } = observed;
  const departures = daemon.book.read();
  const remains = daemon.remains();
  const workers: WorkerObservation[] = [];
  const services: ServiceObservation[] = [];
  for (const [group, slots] of groupBy(daemon.slots, (slot) => slot.group)) {
    let expectedWorkers = 0;
    for (const slot of slots) {
      const id = runId(slot);
      const command = daemon.commandOf(slot);
      const left = remains.get(slot.address);
      const start = left?.departure.start ?? (slot.pid === null ? null : slot.start);
      const lastExit = history.lastExit(slot);
      const worker: WorkerObservation = {
        id,
        label: slotLabel(slot),
        service: group,
        host,
        pool: slot.name,
        pid: slot.pid,
        startedAt: start && Math.min(Date.now(), daemon.toOurClock(start * 1000 + 500)),
        metrics: {},
        ...(slot.pid !== null && rates.ofWorker(slot)),
        ...conditionOf(observed, slot, slots, departures.get(id)),
        queues: command?.laravel?.queues,
        facts: {
          'Supervisord state': slot.state,
          'Restarts seen': String(history.restarts(slot)),
          ...(lastExit && { 'Last exit': lastExit }),
          ...(command && { Command: command.summary }),
        },
        ...(left && lingering(left, slot)),
      };
      workers.push(worker);
      if (worker.state !== 'stopped') expectedWorkers++;
    }
    const crashes = history.crashes(daemon, slots);
    services.push({
      name: group,
      expectedWorkers,
      crashes,
      ...rates.ofService(slots),
      facts: { Slots: String(slots.length) },
    });
  }
  return {
    system: { id: 'supervisord', name: 'Supervisord', role: 'keeper' },
    workers,
    services,
    pending: pendingOf(rates.sampling && { kind: 'rates' }, !daemon.hasSettings && { kind: 'workers' }),
    notices: rates.problem === null ? [] : [rates.problem],
    unknown: {
      jobsPerSec: fromOutput,
      errorsPerSec: fromOutput,
      loadPercent:
        "Supervisord does not know when a worker is busy; add the queue's source, or ?start=REGEX with ok or idle",
      ...(!daemon.local && { cpuPercent: elsewhere, memoryBytes: elsewhere }),
    },
    facts: { Supervisord: `${daemon.version ?? 'unknown version'}, pid ${daemon.pid}` },
  };
}

/** Gives a way to get the present report. It is built anew only when it can have changed. */
export function reporter(observe: () => Observed): () => Observation {
  let last: { report: Observation; slots: readonly Slot[]; departures: number; until: number } | undefined;
  return () => {
    const observed = observe();
    const { daemon, rates } = observed;
    const departures = daemon.book.read().size;
    const now = performance.now();
    if (last?.slots === daemon.slots && last.departures === departures && now < last.until) return last.report;
    const report = buildReport(observed);
    const isMoving =
      rates.isCounting || !daemon.hasSettings || report.workers.some(({ state }) => state === 'draining');
    last = { report, slots: daemon.slots, departures, until: isMoving ? now : now + keepReportMs };
    return report;
  };
}
