import { groupBy } from '../../../collections.ts';
import type { Observation, ServiceObservation, WorkerObservation } from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import type { KeeperOptions } from '../../kit/keeper-options.ts';
import { type Leaving, leavingWorker } from '../../kit/slots/leaving.ts';
import { runId } from '../../kit/slots/run.ts';
import type { Daemon } from './daemon.ts';
import type { SlotHistory } from './history.ts';
import type { JobCounts } from './job-counts.ts';
import { type Slot, slotLabel } from './slots.ts';

type Parts = Pick<KeeperOptions, 'queuesOf'> & {
  readonly daemon: Daemon;
  readonly history: SlotHistory;
  readonly counts: JobCounts;
};

const fromOutput =
  "Supervisord counts no jobs. They are counted from a worker's log file once a pattern has matched there: add ?ok=REGEX&fail=REGEX to the URL. Workers that share a file are counted only as a service";
const elsewhere = 'Supervisord does not measure it; run hivetop on its machine, or with --ssh';
const longestTaskSec = 300;

/** Nothing but its clean exit shows that it may be a one-off task, so a restart does not run it again. */
function mayBeTask({ daemon, counts }: Parts, slot: Slot): boolean {
  if (slot.state !== 'EXITED' || slot.error !== null || daemon.siblingsOf(slot).length > 1) return false;
  const wasAsked = daemon.sentSignals().some(({ address, start }) => address === slot.address && start === slot.start);
  return !wasAsked && !daemon.commandOf(slot)?.profile && !counts.ofWorker(slot);
}

/** Supervisord's manual sets a one-off task up with startsecs=0. Anything else that has ended is missing. */
function isFinishedTask({ daemon }: Parts, slot: Slot): boolean {
  const isBrief = daemon.programOf(slot)?.startSec === 0 && slot.stop - slot.start < longestTaskSec;
  return isBrief && !/work|queue|consum|job/i.test(slot.address);
}

function conditionOf(parts: Parts, slot: Slot): Pick<WorkerObservation, 'state' | 'reason'> {
  if (slot.state === 'RUNNING') return { state: 'running' };
  if (slot.state === 'STARTING') return { state: 'starting' };
  if (slot.state === 'STOPPING')
    return { state: 'draining', reason: 'Supervisord is stopping it, and kills it after stopwaitsecs' };
  if (slot.state === 'STOPPED') return { state: 'stopped', reason: slot.start === 0 ? 'not started' : undefined };
  const exit = parts.history.lastExit(slot);
  if (slot.state === 'EXITED') {
    const reason = `EXITED: ${exit ?? (slot.exitStatus < 0 ? 'ended by a signal' : `exit status ${slot.exitStatus}`)}`;
    return { state: mayBeTask(parts, slot) ? 'stopped' : 'failed', reason };
  }
  const isQuick = exit && exit !== slot.error && slot.error?.startsWith('Exited too quickly');
  const cause = isQuick ? `exited too quickly (${exit})` : slot.error;
  return { state: slot.pid === null ? 'failed' : 'stuck', reason: cause ? `${slot.state}: ${cause}` : slot.state };
}

function observeWorker(parts: Parts, host: string, slot: Slot, leaving: Leaving | undefined): WorkerObservation {
  const { daemon, history, counts } = parts;
  const run = leaving?.sent ?? slot;
  const command = daemon.commandOf(slot);
  const lastExit = history.lastExit(slot);
  return {
    id: runId(slot),
    label: slotLabel(slot),
    service: slot.group,
    program: daemon.programNameOf(slot),
    host,
    pool: slot.name,
    pid: slot.pid,
    startedAt: run.pid === null ? null : Math.min(Date.now(), daemon.toOurClock(run.start * 1000 + 500)),
    metrics: {},
    ...(slot.pid !== null && run.pid === slot.pid && counts.ofWorker(slot)),
    ...(leaving ? leavingWorker(leaving, slot, host) : conditionOf(parts, slot)),
    ...parts.queuesOf(slot.group, command),
    facts: {
      'Supervisord state': slot.state,
      'Restarts seen': String(history.restarts(slot)),
      ...(lastExit && { 'Last exit': lastExit }),
      ...(command && { Command: command.summary }),
    },
  };
}

export function observe(parts: Parts, host: string, leaving: ReadonlyMap<string, Leaving>): Observation {
  const { daemon, history, counts } = parts;
  const workers: WorkerObservation[] = [];
  const services: ServiceObservation[] = [];
  for (const [name, slots] of groupBy(daemon.slots, (slot) => slot.group)) {
    let expectedWorkers = 0;
    for (const slot of slots) {
      const worker = observeWorker(parts, host, slot, leaving.get(slot.address));
      workers.push(worker);
      if (worker.state !== 'stopped' || (slot.state === 'EXITED' && !isFinishedTask(parts, slot))) expectedWorkers++;
    }
    const facts = { Slots: String(slots.length) };
    services.push({ name, expectedWorkers, ...history.ofService(daemon, slots), ...counts.ofService(slots), facts });
  }
  return {
    system: { id: 'supervisord', name: 'Supervisord', role: 'keeper' },
    workers,
    services,
    pending: pendingOf(!daemon.hasSettings && { kind: 'workers' }),
    notices: counts.problem === null ? [] : [counts.problem],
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
