import type { ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';
import type { Preview } from '../gate.ts';
import type { Duty } from '../served.ts';
import type { Method } from './method.ts';

export type RestartOptions = {
  /** How many workers may be down at once. */
  readonly parallel: number;
  /** A pause after each verified step. */
  readonly delayMs: number;
  /** For each wait in a step. Null takes the system's own. */
  readonly timeoutMs: number | null;
  /** How long the first replacement of each service, and the last of all, are watched at least. */
  readonly watchMs: number;
  readonly allowDowntime: boolean;
  readonly assumeDrains: boolean;
  /** A replacement need not be seen to work. */
  readonly allowIdle: boolean;
  readonly skipSingletons: boolean;
  readonly skipStuck: boolean;
  readonly killAfterMs: number | null;
};

export type PlannedStep = {
  readonly row: WorkerRow;
  readonly method: Method;
  /** The workers that run inside it, and are replaced with it. */
  readonly inside: readonly WorkerRow[];
};

export type ServicePlan = {
  readonly service: ServiceRow;
  readonly steps: readonly PlannedStep[];
  /** How many workers serve when none is down. */
  readonly strength: number;
  /** No step takes a worker out if fewer than this would go on serving. */
  readonly minServing: number;
  /** What has no worker at some point: the service itself, one of its programs, a queue, or a service inside it. */
  readonly unserved: readonly Duty[];
  /** One of its workers is the only one for something, and has to stop before the next one starts. */
  readonly isSingleton: boolean;
};

export type LeftOut = { readonly row: WorkerRow; readonly reason: string };

/** A restart, worked out. Its targets are fixed by id. */
export type RestartPlan = Preview & {
  readonly options: RestartOptions;
  readonly services: readonly ServicePlan[];
  readonly leftOut: readonly LeftOut[];
};
