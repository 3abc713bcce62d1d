import { unique } from '../../../collections.ts';
import { parsePayload } from '../../../protocols/laravel/payload.ts';
import { readMembers, scoreOf, toText } from '../../kit/redis-members.ts';
import type { Keyspace } from './keyspace.ts';
import type { LaravelQueues } from './laravel-queues.ts';
import { isServing, type Process, processId, type Roster } from './roster.ts';

type Drain = {
  /** Null until all its supervisors have been seen paused. */
  jobs: ReadonlySet<string> | null;
  polls: number;
};

/**
 * Follows the jobs of the masters and supervisors that a restart has paused. A reservation names no worker, so every
 * job that was running in their queues when they paused is waited for, whichever host has it.
 */
export class Drains {
  readonly #byId = new Map<string, Drain>();
  /** A drain outlives the connection, and so does the need to undo its pause. */
  readonly #notes: Readonly<Record<'draining' | 'paused', string>>;

  constructor(
    private readonly space: Keyspace,
    private readonly roster: Roster,
    private readonly laravel: LaravelQueues,
  ) {
    this.#notes = { draining: `draining\n${space.prefix}\n`, paused: `paused\n${space.prefix}\n` };
    for (const note of space.link.remembered) {
      if (note.startsWith(this.#notes.draining))
        this.#byId.set(note.slice(this.#notes.draining.length), { jobs: null, polls: 0 });
    }
  }

  /** Gives a test of whether the observations show the drain. */
  begin(target: Process): () => boolean {
    const [id, drain] = [processId(target), { jobs: null, polls: 0 }];
    const { remembered } = this.space.link;
    this.#byId.set(id, drain);
    remembered.add(this.#notes.draining + id);
    if (!target.isPaused) remembered.add(this.#notes.paused + id);
    return () => drain.polls >= 2 || this.#byId.get(id) !== drain;
  }

  /** Undefined for one that is not being drained. Until its workers have paused, they may take another job. */
  figuresOf(target: Process): { readonly busy: number } | undefined {
    const drain = this.#byId.get(processId(target));
    return drain && { busy: drain.jobs?.size ?? 1 };
  }

  /** Gives whether it was at work before the drain. */
  end(id: string): boolean {
    const { remembered } = this.space.link;
    this.#byId.delete(id);
    remembered.delete(this.#notes.draining + id);
    return remembered.delete(this.#notes.paused + id);
  }

  /** Call it in each poll, after the roster has been read. */
  async update(): Promise<void> {
    for (const [id, drain] of this.#byId) {
      const target = this.roster.find(id);
      const supervisors = target ? this.roster.supervisorsOf(target) : [];
      if (!target) this.end(id);
      else if (supervisors.some(isServing)) drain.jobs = null;
      else if (drain.jobs?.size !== 0) {
        const running = await this.#readRunning(unique(supervisors.flatMap(({ queues }) => queues)));
        drain.jobs = new Set(running.filter((job) => drain.jobs?.has(job) ?? true));
      }
      drain.polls++;
    }
  }

  /** A reservation that has expired is that of a worker which has died. */
  async #readRunning(queues: readonly string[]): Promise<string[]> {
    const { link } = this.space;
    const { prefix } = this.laravel;
    const running: string[] = [];
    const read = async (list: string): Promise<void> => {
      for await (const { members } of readMembers(link, { key: `${list}:reserved`, type: 'zset' })) {
        for (const member of members.filter((one) => (scoreOf(one) ?? 0) * 1000 > link.now()))
          running.push(`${parsePayload(toText(member.bytes))?.uuid} ${member.score}`);
      }
    };
    if (prefix !== null) await Promise.all(queues.map((queue) => read(this.laravel.listOf(queue, prefix))));
    return running;
  }
}
