import { growth } from './counters.ts';
import { figure, type Stats } from './replies.ts';
import type { Reading, Tube } from './tubes.ts';

/** An idle worker looks at each of its tubes within this time. Laravel's sleeps for 3 s. */
const idleRoundMs = 5000;

/** A tube's workers have each looked for other work since `freeAt`. `tube` is how it stood at `beganAt`. */
type Round = { readonly freeAt: number; readonly beganAt: number; readonly tube: Tube };

/** A round ends when as many jobs have finished as were in hand, and no more are waiting to keep the workers there. */
function nextRound(round: Round | undefined, tube: Tube, now: number): Round {
  if (tube.reserved === 0) return { freeAt: now, beganAt: now, tube };
  if (!round) return { freeAt: 0, beganAt: now, tube };
  const hasEnded = tube.ready === 0 && tube.deletes - round.tube.deletes >= Math.max(1, round.tube.reserved);
  return hasEnded ? { freeAt: round.beganAt, beganAt: now, tube } : round;
}

/**
 * Counts a tube's workers. One with several tubes, such as Laravel's with `--queue=high,mail`, watches only the tube
 * that it is trying or has a job from. So a tube that nobody watches may still be served.
 */
export class WorkerCounter {
  /** Workers have been seen to change tubes, so each tube's count is a lower bound. */
  isPartial = false;
  #first: Stats | undefined;
  #server: Stats | undefined;
  #rounds = new Map<string, Round>();
  /** Every worker has been without a job at some time since then. */
  #allFreeAt = 0;

  /** `watched` are the tubes that our own connection watches. */
  constructor(private readonly watched: readonly string[]) {}

  add({ tubes, after: server }: Reading, now: number): void {
    this.#first ??= server;
    this.#server = server;
    // A worker that keeps to its tubes ignores only `default`, once.
    this.isPartial = growth('cmd-ignore', this.#first, server) > growth('total-connections', this.#first, server) + 1;
    const before = this.#rounds;
    this.#rounds = new Map([...tubes].map(([name, tube]) => [name, nextRound(before.get(name), tube, now)]));
    this.#allFreeAt = [...this.#rounds.values()].reduce((earliest, { freeAt }) => Math.min(earliest, freeAt), now);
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
