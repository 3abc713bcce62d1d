import { setMaxListeners } from 'node:events';
import { getOrAdd } from '../../../collections.ts';
import { describeError } from '../../../errors.ts';
import { hasStatus } from '../../../transports/json-api.ts';
import { OutputCursor, type StampedLine } from './output-cursor.ts';
import type { Container, Runtime } from './runtime.ts';

type Track = {
  cursor: OutputCursor;
  /** The stream that is open. `isOutdated`: its run had gone at the last update. */
  open?: { readonly id: string; readonly stop: AbortController; isOutdated?: true };
  /** The run whose stream ended last, and when. */
  ended?: { readonly id: string; readonly at: number };
  problem?: string;
};

export type OutputListener = {
  onLines(container: Container, lines: readonly StampedLine[]): void;
  /** A run's stream has ended. */
  onEnd?(container: Container): void;
  onProblem(text: string): void;
};

/** A stream may end just before its container is known to have. */
const reopenMs = 2000;

/** Reads containers' output, and follows it over their restarts with no line missed or repeated. */
export class OutputFollower {
  readonly #tracks = new Map<string, Track>();
  readonly #closed = new AbortController();

  constructor(
    private readonly runtime: Runtime,
    private readonly listener: OutputListener,
  ) {
    setMaxListeners(0, this.#closed.signal);
  }

  /** Its last lines. Following goes on from there; without this, it starts at the container's first line. */
  async readLast(container: Container, tail: number): Promise<StampedLine[]> {
    const track = this.#trackOf(container);
    const cursor = new OutputCursor();
    const batches: StampedLine[][] = [];
    try {
      const streams = this.runtime.output(container, { tail, signal: this.#closed.signal });
      for await (const lines of cursor.read(streams)) batches.push(lines);
    } catch (error) {
      if (!hasStatus(error, 400, 403, 404, 409, 500, 501)) throw error;
      this.#report(container, track, error);
    }
    track.cursor = cursor;
    if (!container.isRunning) track.ended = { id: container.id, at: performance.now() };
    return batches.flat().slice(-tail);
  }

  isFollowing({ place, id }: Container): boolean {
    return this.#tracks.get(place)?.open?.id === id;
  }

  hasProblem({ place }: Container): boolean {
    return this.#tracks.get(place)?.problem !== undefined;
  }

  /** Call it after each refresh, with the containers to follow. */
  update(containers: readonly Container[]): void {
    const present = new Map(containers.map((container) => [container.place, container]));
    for (const [place, { open }] of this.#tracks) {
      if (!open && !present.has(place)) this.#tracks.delete(place);
      if (!open || open.id === present.get(place)?.id) continue;
      // Its last lines get time to arrive. One that stays open was opened just after a restart.
      if (open.isOutdated) open.stop.abort();
      open.isOutdated = true;
    }
    for (const container of containers) {
      const track = this.#trackOf(container);
      const { open, ended } = track;
      const isDue = ended?.id !== container.id || (container.isRunning && performance.now() - ended.at > reopenMs);
      if (!open && isDue && container.startedAt !== null) void this.#follow(container, track);
    }
  }

  close(): void {
    this.#closed.abort();
    for (const { open } of this.#tracks.values()) open?.stop.abort();
  }

  #trackOf({ place }: Container): Track {
    return getOrAdd(this.#tracks, place, () => ({ cursor: new OutputCursor() }));
  }

  async #follow(container: Container, track: Track): Promise<void> {
    const { id } = container;
    const { cursor } = track;
    const stop = new AbortController();
    track.open = { id, stop };
    try {
      const streams = this.runtime.output(container, { follow: true, sinceSec: cursor.sinceSec, signal: stop.signal });
      for await (const lines of cursor.read(streams)) {
        track.problem = undefined;
        if (lines.length > 0) this.listener.onLines(container, lines);
      }
      this.listener.onEnd?.(container);
    } catch (error) {
      this.#report(container, track, error);
    }
    Object.assign(track, { open: undefined, ended: { id, at: performance.now() } });
  }

  /** A container that has gone or has not started is no problem, and a lost link is told by the poll. */
  #report({ name }: Container, track: Track, error: unknown): void {
    if (!hasStatus(error, 403, 500, 501)) return;
    if (!track.problem) this.listener.onProblem(`the output of ${name} cannot be read: ${describeError(error)}`);
    track.problem = describeError(error);
  }
}
