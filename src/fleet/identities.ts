import { getOrAdd, groupBy } from '../collections.ts';
import type { WorkerObservation } from '../model/observation.ts';
import type { ObservedSystem, WorkerPart } from './snapshot.ts';

/** Start times are rounded, and pass through two clocks. */
export const startSlackMs = 2000;

/** The observations that describe one worker, keepers first, and the worker that it runs inside. */
export type MatchedWorker = { readonly parts: [WorkerPart, ...WorkerPart[]]; parent?: MatchedWorker };

function isKeeper({ origin }: Pick<WorkerPart, 'origin'>): boolean {
  return origin.observation.system.role === 'keeper';
}

function startLagMs({ origin }: WorkerPart): number {
  return origin.observation.system.processMatch?.startLagMs ?? startSlackMs;
}

/** Null where a start time is unknown. */
function mayBeNoOlder(part: WorkerPart, other: WorkerPart): boolean | null {
  const [start, otherStart] = [part.worker.startedAt, other.worker.startedAt];
  return start === null || otherStart === null ? null : start >= otherStart - startLagMs(other);
}

function isSameProcess({ parts }: MatchedWorker, part: WorkerPart): boolean {
  const [first] = parts;
  if (first.worker.host !== part.worker.host || parts.some(({ origin }) => origin === part.origin)) return false;
  // With no start times to compare, only one system heard through two brokers is believed.
  return (
    (mayBeNoOlder(part, first) && mayBeNoOlder(first, part)) ??
    first.origin.observation.system.name === part.origin.observation.system.name
  );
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

/** A parent is the one that its system names, or else the smallest worker that holds its process or its container. */
function findParents(workers: readonly MatchedWorker[]): void {
  const holders = new Map<string, { worker: MatchedWorker; part: WorkerPart; size: number }[]>();
  const byId = new Map<string, MatchedWorker>();
  const namesParents = workers.some(({ parts }) => parts.some(({ worker }) => worker.parentId));
  for (const worker of workers) {
    for (const part of worker.parts) {
      const { id, identities = [] } = part.worker;
      if (namesParents) byId.set(`${part.origin.key} ${id}`, worker);
      for (const { host, pid } of identities) {
        const size = pid === null ? Number.MAX_SAFE_INTEGER : identities.length;
        getOrAdd(holders, `${host}:${pid}`, () => []).push({ worker, part, size });
      }
    }
  }
  if (holders.size === 0 && !namesParents) return;
  for (const child of workers) {
    const { host, pid } = child.parts[0].worker;
    const named = child.parts.find(({ worker }) => worker.parentId);
    const [smallest] = [...(holders.get(`${host}:${pid}`) ?? []), ...(holders.get(`${host}:null`) ?? [])]
      .filter(({ worker, part }) => worker !== child && mayBeNoOlder(child.parts[0], part))
      .sort((a, b) => a.size - b.size);
    child.parent = (named && byId.get(`${named.origin.key} ${named.worker.parentId}`)) ?? smallest?.worker;
  }
}

/** What a keeper runs is one worker, whatever wrapper or forks it has, unless they are of several services or kept too. */
function mergeWrapped(workers: readonly MatchedWorker[]): MatchedWorker[] {
  const merged = new Set<MatchedWorker>();
  for (const [parent, children] of groupBy(workers, (worker) => worker.parent)) {
    const service = children[0]?.parts[0].worker.service;
    if (!parent || !isKeeper(parent.parts[0])) continue;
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
