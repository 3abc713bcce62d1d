import { groupBy } from '../../../collections.ts';
import { processesOn } from '../../../model/identity.ts';
import type { Observation, ServiceObservation, WorkerObservation } from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import { formatList } from '../../../text/format.ts';
import type { KeeperOptions } from '../../kit/keeper-options.ts';
import type { Daemon } from './daemon.ts';
import type { SlotHistory } from './history.ts';
import type { JobCounts } from './job-counts.ts';
import { pidsLeftOf } from './run-stop.ts';
import type { SentSignal } from './sent-signals.ts';
import { runId, type Slot, slotLabel } from './slots.ts';

type Parts = Pick<KeeperOptions, 'queuesOf'> & {
  readonly daemon: Daemon;
  readonly history: SlotHistory;
  readonly counts: JobCounts;
};

/** A run that was asked to leave. If its own process has gone, `children` are those of it that work on. */
type Leaving = { readonly sent: SentSignal; readonly children: readonly number[] };

const fromOutput =
  "Supervisord counts no jobs. They are counted from a worker's log file once a pattern has matched there: add ?ok=REGEX&fail=REGEX to the URL. Workers that share a file are counted only as a service";
const elsewhere = 'Supervisord does not measure it; run hivetop on the same machine';
const longestTaskSec = 300;

const fullyGone = new WeakSet<SentSignal>();

/** By the slot's address. Until the old worker's children have gone, the slot is still that worker's. */
export function findLeaving(daemon: Daemon): Map<string, Leaving> {
  const found = new Map<string, Leaving>();
  for (const sent of daemon.sentSignals()) {
    const slot = daemon.slotAt(sent.address);
    // A note may be newer than the list of slots.
    if (!slot || slot.start < sent.start || fullyGone.has(sent) || found.has(sent.address)) continue;
    const isInSlot = runId(slot) === runId(sent);
    const children = isInSlot ? [] : pidsLeftOf(daemon, sent, daemon.processes);
    if (isInSlot || children.length > 0) found.set(sent.address, { sent, children });
    else fullyGone.add(sent);
  }
  return found;
}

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
  const worker: WorkerObservation = {
    id: runId(run),
    label: slotLabel(slot),
    service: slot.group,
    program: daemon.programNameOf(slot),
    host,
    pool: slot.name,
    pid: run.pid,
    startedAt: run.pid === null ? null : Math.min(Date.now(), daemon.toOurClock(run.start * 1000 + 500)),
    metrics: {},
    ...(slot.pid !== null && run.pid === slot.pid && counts.ofWorker(slot)),
    ...(leaving ? { state: 'draining', reason: 'asked to leave' } : conditionOf(parts, slot)),
    ...parts.queuesOf(slot.group, command),
    facts: {
      'Supervisord state': slot.state,
      'Restarts seen': String(history.restarts(slot)),
      ...(lastExit && { 'Last exit': lastExit }),
      ...(command && { Command: command.summary }),
    },
  };
  if (!leaving?.children.length) return worker;
  const successor = slot.pid === null ? '' : `; its successor, pid ${slot.pid}, has started`;
  const reason = `it has gone, but its child ${formatList(leaving.children.map(String))} is still running${successor}`;
  return { ...worker, reason, identities: processesOn(host, leaving.children) };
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
