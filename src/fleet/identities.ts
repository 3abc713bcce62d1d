import { getOrAdd, groupBy } from '../collections.ts';
import { hostKey, type Identity } from '../model/identity.ts';
import type { WorkerObservation } from '../model/observation.ts';
import type { ObservedSystem, WorkerPart } from './snapshot.ts';

/** Start times are rounded, and pass through two clocks. */
export const startSlackMs = 2000;
/** On a machine, Linux gives the pids below this to its own threads and to the first daemons. */
const kernelPids = 300;

/** The observations that describe one worker, keepers first, and the worker that it runs inside. */
export type MatchedWorker = { readonly parts: [WorkerPart, ...WorkerPart[]]; parent?: MatchedWorker };

function isKeeper({ origin }: Pick<WorkerPart, 'origin'>): boolean {
  return origin.observation.system.role === 'keeper';
}

function startLagMs({ origin }: WorkerPart): number {
  return origin.observation.system.processMatch?.startLagMs ?? startSlackMs;
}

function hasOnlyPids({ origin }: WorkerPart): boolean {
  return origin.observation.system.hasOnlyPids === true;
}

/** Null where nothing tells. With no start time, a worker that lives on after the other's start is taken to be in it. */
function mayBeNoOlder(part: WorkerPart, other: WorkerPart): boolean | null {
  const { startedAt, seenAt, state } = part.worker;
  const otherStart = other.worker.startedAt;
  if (otherStart === null) return null;
  if (startedAt !== null) return startedAt >= otherStart - startLagMs(other);
  if (hasOnlyPids(part)) return state !== 'stuck';
  return seenAt !== undefined && part.origin.observation.system.processMatch ? seenAt >= otherStart : null;
}

function isOn(part: WorkerPart, host: string): boolean {
  return part.worker.host === host || (hasOnlyPids(part) && hostKey(part.worker.host ?? '') === hostKey(host));
}

function isSameProcess({ parts }: MatchedWorker, part: WorkerPart): boolean {
  const [first] = parts;
  if (!isOn(part, first.worker.host ?? '') || parts.some(({ origin }) => origin === part.origin)) return false;
  const isNoOlder = mayBeNoOlder(part, first);
  // With no start times to compare, only one system heard through two brokers is believed.
  if (isNoOlder === null) return first.origin.observation.system.name === part.origin.observation.system.name;
  return isNoOlder && mayBeNoOlder(first, part) !== false;
}

function placeOf({ host, pool }: WorkerObservation): string {
  return `${host}\n${pool}`;
}

/** Leaves out the indirect workers of each pool that some source sees directly. */
function directParts(systems: readonly ObservedSystem[]): WorkerPart[] {
  const parts = systems.flatMap(({ origin, observation }) => observation.workers.map((worker) => ({ origin, worker })));
  const mayGiveWay = ({ worker }: WorkerPart): boolean => worker.indirect === true && worker.pool !== null;
  if (!parts.some(mayGiveWay)) return parts;
  const seen = new Set(parts.flatMap(({ origin, worker }) => (origin.stale || worker.indirect ? [] : placeOf(worker))));
  return parts.filter((part) => !mayGiveWay(part) || !seen.has(placeOf(part.worker)));
}

function byProcess(parts: readonly WorkerPart[]): MatchedWorker[] {
  const workers: MatchedWorker[] = [];
  const byPid = new Map<number, MatchedWorker[]>();
  for (const part of parts) {
    const { host, pid } = part.worker;
    const candidates = host === null || pid === null ? [] : getOrAdd(byPid, pid, () => []);
    const known = candidates.find((candidate) => isSameProcess(candidate, part));
    if (known) {
      known.parts.push(part);
      continue;
    }
    const worker: MatchedWorker = { parts: [part] };
    candidates.push(worker);
    workers.push(worker);
  }
  return workers;
}

type Holder = { readonly worker: MatchedWorker; readonly part: WorkerPart; readonly identity: Identity };

/** The smallest worker that holds its process, or else its container. */
function findHolder(child: MatchedWorker, holders: ReadonlyMap<string, readonly Holder[]>): Holder | undefined {
  const [own] = child.parts;
  const { host, pid } = own.worker;
  if (host === null) return undefined;
  const holding = (key: string): Holder[] =>
    (holders.get(key) ?? []).filter(
      ({ worker, part, identity }) => worker !== child && isOn(own, identity.host) && mayBeNoOlder(own, part),
    );
  const sizeOf = ({ part }: Holder): number => part.worker.identities?.length ?? 0;
  const [smallest] = pid === null ? [] : holding(`${pid}`).sort((a, b) => sizeOf(a) - sizeOf(b));
  if (smallest) return smallest;
  const containers = holding(`in ${hostKey(host)}`).filter(
    ({ identity }) => !identity.sharesHostName || (pid !== null && pid < kernelPids),
  );
  // Of several containers with one host name, a wrong guess would quiet one worker and stop another.
  return new Set(containers.map(({ part }) => part.worker.id)).size === 1 ? containers[0] : undefined;
}

/** A parent is the one that its system names, or else the worker that holds it. */
function findParents(workers: readonly MatchedWorker[]): void {
  const holders = new Map<string, Holder[]>();
  const byId = new Map<string, MatchedWorker>();
  const namesParents = workers.some(({ parts }) => parts.some(({ worker }) => worker.parentId));
  for (const worker of workers) {
    for (const part of worker.parts) {
      const { id, identities = [] } = part.worker;
      if (namesParents) byId.set(`${part.origin.key} ${id}`, worker);
      for (const identity of identities) {
        const key = identity.pid === null ? `in ${hostKey(identity.host)}` : `${identity.pid}`;
        getOrAdd(holders, key, () => []).push({ worker, part, identity });
      }
    }
  }
  if (holders.size === 0 && !namesParents) return;
  for (const child of workers) {
    const named = child.parts.find(({ worker }) => worker.parentId);
    const parent = named && byId.get(`${named.origin.key} ${named.worker.parentId}`);
    child.parent = parent ?? findHolder(child, holders)?.worker;
  }
}

/**
 * What a keeper runs is one worker, whatever wrapper or forks it has, unless they are of several services, are kept
 * too, or have a manager.
 */
function mergeWrapped(workers: readonly MatchedWorker[]): MatchedWorker[] {
  const merged = new Set<MatchedWorker>();
  for (const [parent, children] of groupBy(workers, (worker) => worker.parent)) {
    const service = children[0]?.parts[0].worker.service;
    if (!parent || !isKeeper(parent.parts[0])) continue;
    if (parent.parts.some(({ worker }) => worker.isManager)) continue;
    if (children.some(({ parts: [first] }) => isKeeper(first) || first.worker.service !== service)) continue;
    for (const child of children) {
      parent.parts.push(...child.parts);
      merged.add(child);
    }
  }
  for (const worker of workers) if (worker.parent && merged.has(worker.parent)) worker.parent = worker.parent.parent;
  return workers.filter((worker) => !merged.has(worker));
}

/** Works out which observations describe the same worker, and which workers run inside others. */
export function matchWorkers(systems: readonly ObservedSystem[]): MatchedWorker[] {
  const workers = byProcess(directParts(systems.toSorted((a, b) => Number(isKeeper(b)) - Number(isKeeper(a)))));
  findParents(workers);
  return mergeWrapped(workers);
}
