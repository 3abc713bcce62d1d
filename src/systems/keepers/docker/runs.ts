import { constants } from 'node:os';
import { getOrAdd } from '../../../collections.ts';
import { valueAt } from '../../../text/json-values.ts';
import { asAmount, asName, type Fields } from '../../../text/wire.ts';
import { runId } from '../../kit/containers/runtime.ts';
import type { Details } from './details.ts';

/** Times are the engine's. */
export type RunEnd = {
  readonly id: string;
  readonly at: number;
  readonly code: number;
  readonly isOutOfMemory: boolean;
  /** Null where the engine's events no longer tell. */
  readonly asked: boolean | null;
};

type Marks = { readonly signals: { readonly signal: number; readonly at: number }[]; isOutOfMemory: boolean };

type History = {
  /** Of the run that has not ended. */
  marks: Marks;
  /** Ends that have not been matched with a start yet. */
  deaths: (Marks & { readonly at: number; readonly code: number })[];
  /** Starts that were seen, and whose end was not. */
  starts: number[];
  lastEnd?: RunEnd;
};

const { SIGINT, SIGKILL, SIGQUIT, SIGTERM } = constants.signals;
const noMarks = (): Marks => ({ signals: [], isOutOfMemory: false });

export const eventNames = 'create start kill oom die destroy pause unpause rename update health_status'.split(' ');

function asksToLeave(signal: number, { stopSignal }: Details): boolean {
  return [stopSignal, SIGTERM, SIGINT, SIGQUIT, SIGKILL].includes(signal);
}

export function isRunning({ status }: Details): boolean {
  return status === 'running' || status === 'paused';
}

/**
 * How the runs of each container have ended. Only the events tell: after a restart, even one that killed the worker,
 * a container shows exit code 0. It outlives connections.
 */
export class Runs {
  /** The time of the last event, in milliseconds. */
  seenUntil: number | undefined;
  readonly #histories = new Map<string, History>();

  /** Gives the container's id. */
  addEvent(event: Fields): string | null {
    const id = asName(valueAt(event.Actor, 'ID'));
    const at = Number(event.timeNano) / 1e6;
    if (id === null || !(at > (this.seenUntil ?? 0))) return id;
    this.seenUntil = at;
    const history = this.#historyOf(id);
    const attribute = (name: string): number => asAmount(valueAt(event.Actor, 'Attributes', name)) ?? 0;
    if (event.Action === 'kill') history.marks.signals.push({ signal: attribute('signal'), at });
    if (event.Action === 'oom') history.marks.isOutOfMemory = true;
    if (event.Action === 'die') history.deaths.push({ ...history.marks, at, code: attribute('exitCode') });
    if (event.Action === 'die' || event.Action === 'start') history.marks = noMarks();
    return id;
  }

  /** Gives the ends that are news. */
  match(details: Details): RunEnd[] {
    const { id, startedAt, finishedAt, exitCode, isOutOfMemory } = details;
    const history = this.#historyOf(id);
    if (startedAt !== null && !history.starts.includes(startedAt) && !this.endOf(details))
      history.starts.push(startedAt);
    const ends = history.deaths.splice(0).map(({ at, code, signals, ...death }): RunEnd => {
      const start = history.starts.findLast((time) => time <= at);
      history.starts = history.starts.filter((time) => time > at);
      const isLatest = start === startedAt;
      return {
        // A run that came and went between two looks has no start to go by.
        id: runId(id, start ?? `ended ${at}`),
        at,
        code,
        isOutOfMemory: death.isOutOfMemory || (isLatest && isOutOfMemory),
        asked: signals.some(({ signal }) => asksToLeave(signal, details)),
      };
    });
    if (!isRunning(details) && finishedAt !== null && ends.length === 0 && !history.lastEnd)
      ends.push({ id: runId(id, startedAt ?? 0), at: finishedAt, code: exitCode, isOutOfMemory, asked: null });
    history.lastEnd = ends.at(-1) ?? history.lastEnd;
    return ends;
  }

  /** Of the container's latest run. */
  endOf({ id, startedAt }: Details): RunEnd | undefined {
    const end = this.#histories.get(id)?.lastEnd;
    return end && end.at >= (startedAt ?? 0) ? end : undefined;
  }

  /** Whether someone has had the engine send its present run a stop signal. */
  isLeaving(details: Details): boolean {
    const { signals = [] } = this.#histories.get(details.id)?.marks ?? {};
    return signals.some(({ signal, at }) => asksToLeave(signal, details) && at > (details.startedAt ?? 0));
  }

  forget(id: string): void {
    this.#histories.delete(id);
  }

  #historyOf(id: string): History {
    return getOrAdd(this.#histories, id, () => ({ marks: noMarks(), deaths: [], starts: [] }));
  }
}

/** Without events: a policy that restarts everything leaves down only what was stopped by hand. */
export function wasStopped(
  { status, restartPolicy, exitCode, isOutOfMemory }: Details,
  end: RunEnd | undefined,
): boolean {
  if (status !== 'exited') return false;
  if (restartPolicy === 'always' || restartPolicy === 'unless-stopped') return true;
  return end?.asked ?? (!isOutOfMemory && (exitCode === 128 + SIGTERM || exitCode === 128 + SIGKILL));
}
