import type { Identity } from '../../../model/identity.ts';
import type { Metrics } from '../../../model/metrics.ts';
import type { Facts, Observation, ServiceObservation, WorkerState } from '../../../model/observation.ts';
import { hidesExitCode, shellArguments } from '../../../process/stop/shell-script.ts';
import { refuseUnseenWrapper } from '../../../process/stop/wrappers.ts';
import { type Command, readCommand } from '../../profiles/command.ts';

/** What may be known of a container's command. The words themselves can hold secrets, and are not kept. */
export type ContainerCommand = {
  /** Undefined where only the image knows it. */
  readonly command: Command | undefined;
  readonly mayBeWrapped: boolean;
  /** It exits with 0 even when the worker fails. */
  readonly hidesExit: boolean;
};

/** One run of a container, or its place while nothing runs there. It is a new object whenever it has changed. */
export type Container = ContainerCommand & {
  /** From `runId`. */
  readonly id: string;
  /** The same over its restarts: a container's id, or a pod's. */
  readonly place: string;
  readonly name: string;
  readonly service: string;
  readonly program?: string;
  readonly image: string;
  /** The machine that it runs on. */
  readonly host: string | null;
  /** The host name that its processes see. */
  readonly identity: Identity;
  /** Null until it has run. */
  readonly startedAt: number | null;
  readonly isRunning: boolean;
  readonly state: WorkerState;
  readonly reason?: string;
  readonly surplus?: boolean;
  /** Its keeper does not answer for it, so what is known of it is old or partial. */
  readonly isSilent?: true;
  /** It is down, and its keeper will not start it again. */
  readonly staysDown?: boolean;
  /** What the keeper sends to its first process. */
  readonly stopSignal: number;
  /** Its first process is pid 1, and it sees no other container's. */
  readonly hasOwnPids: boolean;
  /** The keeper's stop does more than send the signal: it stops sidecars too, or brings nothing back. */
  readonly isBetterStoppedInside?: boolean;
  /** The keeper runs a hook before the signal, which may signal the worker itself. */
  readonly hasStopHook?: boolean;
  readonly facts: Facts;
};

/** `restart`: something is to take its place. */
export type StopPurpose = 'restart' | 'remove';

/** In place of the keeper's own time limit, after which it would kill the job. */
export const longestDrainSec = 7 * 86_400;

export type ContainerExit = {
  readonly container: Container;
  /** The run that ended, which may be an earlier one than `container`. */
  readonly id: string;
  readonly at: number;
  readonly code: number;
  readonly isOutOfMemory: boolean;
  readonly asked: boolean;
};

export type Usage = Pick<Metrics, 'cpuPercent' | 'memoryBytes'>;

export type OutputQuery = {
  readonly follow?: true;
  /** Only this many of the last lines. */
  readonly tail?: number;
  /** In whole seconds, on the keeper's clock. */
  readonly sinceSec?: number;
  readonly signal: AbortSignal;
};

/** Output in which each line starts with its RFC 3339 time and a space. */
export type OutputStream = AsyncIterable<{ readonly text: string; readonly isStderr?: boolean }>;

/** One connection to what runs containers. */
export type Runtime<C extends Container = Container> = {
  readonly bytesReceived: number;
  readonly containers: readonly C[];
  /** Grows when anything that it tells has changed. */
  readonly revision: number;
  /** Reads what there is. It comes before the first refresh, where a large reply has all the time that it needs. */
  open(): Promise<void>;
  /** Brings `containers` up to date, and gives the exits that are news. Throws if the link is dead. */
  refresh(): Promise<readonly ContainerExit[]>;
  /** Keeps CPU and memory current, beside the polls. */
  measure(): Promise<void> | void;
  usageOf(container: C): Usage | undefined;
  describe(): Omit<Observation, 'workers'> & { readonly services: readonly ServiceObservation[] };
  /** One stream for each log that holds its lines, oldest first. They may overlap. */
  output(container: C, query: OutputQuery): AsyncIterable<OutputStream>;
  /** Runs a script in the container's own `sh`, and gives what it printed. Throws a RefusedError if it never can. */
  runScript(container: C, script: string, signal?: AbortSignal): Promise<string>;
  /** Has the keeper send its stop signal, and wait for `longestDrainSec`. Resolves once it has taken the request. */
  requestStop(container: C, purpose: StopPurpose): Promise<void>;
  /** Ends a container whose first process takes no signal. */
  forceStop(container: C, purpose: StopPurpose): Promise<void>;
  close(): void;
};

export function runId(place: string, run: number | string): string {
  return `${place} ${run}`;
}

export function placeOf(id: string): string {
  return id.slice(0, id.indexOf(' '));
}

/** An entry point is often a script that sets things up and then becomes its arguments. */
export function readContainerCommand(entryPoint: readonly unknown[], args: readonly unknown[]): ContainerCommand {
  const words = [...entryPoint, ...args].filter((word) => typeof word === 'string');
  if (words.length === 0) return { command: undefined, mayBeWrapped: false, hidesExit: false };
  const own = readCommand(words.slice(entryPoint.length).join(' '));
  const [option, script = ''] = shellArguments(words) ?? [];
  return {
    command: own.profile ? own : readCommand(words.join(' ')),
    mayBeWrapped: refuseUnseenWrapper(words.slice(own.profile ? entryPoint.length : 0).join(' ')) !== null,
    hidesExit: option === '-c' && hidesExitCode(script),
  };
}
