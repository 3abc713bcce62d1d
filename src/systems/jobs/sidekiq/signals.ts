import { HivetopError } from '../../../errors.ts';
import type { RestartSteps } from '../../../model/controls.ts';
import type { WorkerObservation } from '../../../model/observation.ts';
import type { PlannedWrite, Refusal } from '../../../model/write.ts';
import { formatDuration } from '../../../text/format.ts';
import { describeRedisError } from '../../../transports/redis/replies.ts';
import { waitFor } from '../../kit/wait-for.ts';
import type { Keyspace } from './keyspace.ts';
import { type Heartbeat, signalRefusal } from './process.ts';
import type { Roster } from './roster.ts';

/** The worker hands the name to `kill` unchecked, so no other is ever sent. */
type Signal = 'TSTP' | 'TERM' | 'TTIN';

const lookEveryMs = 250;

/** Controls processes through the list from which each takes one signal at every heartbeat. */
export class Signals {
  constructor(
    private readonly space: Keyspace,
    private readonly roster: Roster,
  ) {}

  restart(worker: WorkerObservation): RestartSteps | Refusal {
    const beat = this.#controllable(worker);
    if ('refusal' in beat) return beat;
    const { beatMs } = beat.dialect;
    const queues = new Set(worker.queues);
    return {
      order: 'stop-first',
      summary: 'quiet it (which cannot be undone), wait until its jobs are done, then stop it',
      drains: 'yes',
      respawns: false,
      // Failures show only once every process has beaten after the replacement's first full heartbeat.
      settleMs: 2 * beatMs,
      // Each signal waits for one heartbeat and shows in the next, and a large application boots slowly.
      timeoutMs: 120_000 + 6 * beatMs,
      recovery: `Sidekiq does not start itself again: look at what runs it on ${worker.host ?? 'its host'}, and at its log there`,
      quiet: async () => {
        if (!beat.quiet) await this.#send(beat, 'TSTP');
      },
      stop: () => this.#stop(beat),
      // One tag may cover processes with quite different queues.
      isReplacement: (candidate) => queues.size === 0 || (candidate.queues ?? []).some((name) => queues.has(name)),
    };
  }

  async quiet(worker: WorkerObservation): Promise<PlannedWrite | Refusal> {
    const beat = this.#controllable(worker);
    if ('refusal' in beat) return beat;
    if (beat.quiet) return { refusal: 'it is quiet already' };
    return {
      effects: ['It finishes the jobs in hand and takes no new ones.'],
      warnings: ['Quieting cannot be undone: only a restart makes it work again.'],
      stops: { workerIds: [worker.id], drains: 'yes' },
      apply: async (signal, progress) => {
        await this.#send(beat, 'TSTP');
        progress(`waiting for two heartbeats, up to ${formatDuration(2 * beat.dialect.beatMs)}`);
        await this.#awaitEffect(beat, signal, async () => this.roster.find(beat.identity)?.quiet === true);
        return 'it is quiet';
      },
    };
  }

  async dump(worker: WorkerObservation): Promise<PlannedWrite | Refusal> {
    const beat = this.#controllable(worker);
    if ('refusal' in beat) return beat;
    return {
      effects: ["It writes every thread's backtrace to its own log, and carries on."],
      apply: async (signal, progress) => {
        await this.#send(beat, 'TTIN');
        progress(`waiting for its next heartbeat, up to ${formatDuration(beat.dialect.beatMs)}`);
        await this.#awaitEffect(beat, signal, async () => !(await this.#pending(beat)).includes('TTIN'));
        return `it took the signal; the backtraces are in its log on ${worker.host ?? 'its host'}`;
      },
    };
  }

  #controllable(worker: WorkerObservation): Heartbeat | Refusal {
    const beat = this.roster.find(worker.id);
    if (!beat) return { refusal: 'it is no longer registered in Redis' };
    const reason = signalRefusal(beat);
    return reason ? { refusal: `${reason}; add the source that keeps it up, or use hivetop run` } : beat;
  }

  /** Sidekiq cuts the jobs that outlast its shutdown timeout, so only a process that has none is stopped. */
  async #stop(beat: Heartbeat): Promise<void> {
    const latest = await this.roster.reread(beat.identity);
    if (latest && (!latest.quiet || latest.busy))
      throw new HivetopError('it still takes or holds jobs, so it was not stopped');
    await this.#send(beat, 'TERM');
  }

  #key({ identity }: Heartbeat): string {
    return this.space.key(`${identity}-signals`);
  }

  #pending(beat: Heartbeat): Promise<string[]> {
    return this.space.client.lrange(this.#key(beat), 0, 99);
  }

  async #send(beat: Heartbeat, name: Signal): Promise<void> {
    try {
      // A second copy would hold the next signal back by a heartbeat.
      if ((await this.#pending(beat)).includes(name)) return;
      const key = this.#key(beat);
      const failure = (await this.space.client.multi().lpush(key, name).expire(key, 60).exec())?.find(
        ([error]) => error,
      );
      if (failure) throw failure[0];
    } catch (error) {
      const [cause = error] = (error as { previousErrors?: unknown[] }).previousErrors ?? [];
      throw new HivetopError(`cannot send ${name}: ${describeRedisError(cause)}`);
    }
  }

  async #awaitEffect(beat: Heartbeat, signal: AbortSignal, hasHappened: () => Promise<boolean>): Promise<void> {
    const waitMs = 5 * beat.dialect.beatMs;
    const look = async (): Promise<boolean> => {
      if (await hasHappened()) return true;
      if (!this.roster.workers.some(({ id }) => id === beat.identity)) throw new HivetopError('the process has gone');
      return false;
    };
    if (await waitFor(look, { timeoutMs: waitMs, everyMs: lookEveryMs, signal })) return;
    throw new HivetopError(
      `no effect was seen in ${formatDuration(waitMs)}; the signal may still be taken for up to a minute`,
    );
  }
}
