import type { WorkerState } from '../model/observation.ts';
import type { WorkerRow } from './snapshot.ts';

export function hasProcess({ state }: { readonly state: WorkerState }): boolean {
  return state !== 'stopped' && state !== 'failed';
}

/** "app-1:4112", or the best name there is. */
export function workerLabel({ host, pid, parts }: WorkerRow): string {
  return pid === null ? (parts[0]?.worker.label ?? parts[0]?.worker.id ?? '') : `${host ?? '?'}:${pid}`;
}
