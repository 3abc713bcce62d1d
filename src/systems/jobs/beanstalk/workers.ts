import { growth } from './counters.ts';
import { figure, type Stats } from './replies.ts';
import type { Reading, Tube } from './tubes.ts';

/** An idle worker looks at each of its tubes within this time. Laravel's sleeps for 3 s. */
const idleRoundMs = 5000;

/**
 * Counts a tube's workers. One with several tubes, such as Laravel's with `--queue=high,mail`, watches only the tube
 * that it is trying or has a job from. So a tube that nobody watches may still be served.
 */
export class WorkerCounter {
  /** Workers have been seen to change tubes, so each tube's count is a lower bound. */
  isPartial = false;
  #first: Stats | undefined;
  #server: Stats | undefined;
  /** When each tube was last seen with no job reserved, on our clock. */
  #freeAt = new Map<string, number>();
  /** Every worker has been without a job at some time since then. */
  #allFreeAt = 0;

  /** `watched` are the tubes that our own connection watches. */
  constructor(private readonly watched: readonly string[]) {}

  add({ tubes, after: server }: Reading, now: number): void {
    this.#first ??= server;
    this.#server = server;
    // A worker that keeps to its tubes ignores only `default`, once.
    this.isPartial = growth('cmd-ignore', this.#first, server) > growth('total-connections', this.#first, server) + 1;
    const before = this.#freeAt;
    this.#freeAt = new Map([...tubes].map(([name, tube]) => [name, tube.reserved ? (before.get(name) ?? 0) : now]));
    this.#allFreeAt = Math.min(now, ...this.#freeAt.values());
  }

  /** `waitingSince` is when its next job became ready, or the present. */
  count(name: string, tube: Tube, waitingSince: number): number | null {
    const server = this.#server as Stats;
    const workers = figure(server, 'current-workers');
    // Every connection starts out watching `default`: producers and dashboards too, which never reserve.
    const bystanders =
      name === 'default' ? figure(server, 'current-connections') - workers : Number(this.watched.includes(name));
    const watching = Math.max(tube.watching - bystanders, tube.blocked, Math.min(1, tube.reserved));
    if (watching > 0 || workers === 0) return watching;
    const mayChangeTubes = figure(server, 'cmd-ignore') > workers;
    return this.#allFreeAt >= waitingSince + (mayChangeTubes ? idleRoundMs : 0) ? 0 : null;
  }
}
