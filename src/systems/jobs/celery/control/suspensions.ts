import { asAmount, asFields, type Fields, parseFields } from '../../../../text/wire.ts';
import { readHash } from '../../../../transports/redis/collections.ts';
import { known, tryReply } from '../../../../transports/redis/replies.ts';
import type { RedisLink } from '../../../redis/reader.ts';
import { workerKey } from '../roster.ts';
import type { Worker } from '../worker.ts';
import { startedIn } from './survey.ts';

/*
 * Celery pauses a queue, and quiets a worker, by having the worker forget its queues, and keeps no trace of that.
 * One hash notes what hivetop took away, so that every hivetop can show it and give it back.
 */

const version = 1;
const maxNotes = 10_000;
/** Times from two machines may be this far apart. */
const slackMs = 2000;

/** A worker as it was: by `workerKey`, with how many tasks it had started. */
type Mark = readonly [key: string, processed: number];

export type Pause = { readonly at: number; readonly consumers: readonly Mark[]; readonly others: readonly Mark[] };
export type Quiet = { readonly at: number; readonly queues: readonly string[] };

const markOf = ({ node, pid, latest }: Worker): Mark => [workerKey(node, pid), latest?.processed ?? 0];
const quietField = ({ node, pid }: Worker): string => `quiet ${workerKey(node, pid)}`;

function marksIn(value: unknown): Mark[] {
  const items: unknown[] = Array.isArray(value) ? value : [];
  return items.flatMap((item) =>
    Array.isArray(item) && typeof item[0] === 'string' ? [[item[0], asAmount(item[1]) ?? 0] as const] : [],
  );
}

/** The paused queues and quiet workers. Times are on our clock here, and on the server's in Redis. */
export class Suspensions {
  #notes = new Map<string, Fields>();
  readonly #key: string;
  /** The workers that this connection has quieted, whose notes go when they do. */
  readonly #quieted = new Set<Worker>();

  constructor(
    private readonly link: RedisLink,
    prefix: string,
  ) {
    this.#key = `${prefix}hivetop:celery:suspended`;
  }

  async read(): Promise<void> {
    const listing = known(await tryReply(readHash(this.link.client, this.#key, maxNotes)));
    const notes = [...(listing?.items ?? [])].map(([field, text]) => [field, parseFields(text) ?? {}] as const);
    this.#notes = new Map(notes.filter(([, note]) => note.version === version));
  }

  pauseOf(queue: string): Pause | null {
    const note = this.#notes.get(`pause ${queue}`);
    return note ? { at: this.#timeOf(note), consumers: marksIn(note.consumers), others: marksIn(note.others) } : null;
  }

  /** Whether the pause has this very process among its `marks`, and not an earlier one of the same name and pid. */
  names(pause: Pause, marks: readonly Mark[], worker: Worker): boolean {
    const own = workerKey(worker.node, worker.pid);
    return marks.some(([key, processed]) => key === own && isSameProcess(worker, pause.at, processed));
  }

  /** The queues that were paused on this worker. */
  pausedOn(worker: Worker): string[] {
    return [...this.#notes.keys()].flatMap((field) => {
      const queue = field.slice('pause '.length);
      const pause = field.startsWith('pause ') && this.pauseOf(queue);
      return pause && this.names(pause, pause.consumers, worker) ? queue : [];
    });
  }

  /** Null too once it is seen to take tasks again. */
  quietOf(worker: Worker): Quiet | null {
    const note = this.#notes.size > 0 && this.#notes.get(quietField(worker));
    if (!note) return null;
    const [at, processed, prefetched] = [
      this.#timeOf(note),
      asAmount(note.processed) ?? 0,
      asAmount(note.prefetched) ?? 0,
    ];
    const { answers, latest } = worker;
    const hasQueues = answers?.queues?.length && answers.at > at + slackMs;
    if (hasQueues || !isSameProcess(worker, at, processed) || (latest?.processed ?? 0) > processed + prefetched)
      return null;
    return { at, queues: this.takenFrom(worker) };
  }

  /** The queues that it had when it was last quieted. */
  takenFrom(worker: Worker): string[] {
    const queues = this.#notes.get(quietField(worker))?.queues;
    return Array.isArray(queues) ? queues.filter((name) => typeof name === 'string') : [];
  }

  /** This connection has quieted it, and it still is. */
  isOwnQuiet(worker: Worker): boolean {
    return this.#quieted.has(worker) && this.quietOf(worker) !== null;
  }

  notePause(queue: string, consumers: readonly Worker[], others: readonly Worker[]): Promise<void> {
    return this.#write(`pause ${queue}`, { consumers: consumers.map(markOf), others: others.map(markOf) });
  }

  /** `answer` is to `stats`. It may yet start as many tasks as it can have taken ahead. */
  noteQuiet(worker: Worker, queues: readonly string[], answer: unknown): Promise<void> {
    this.#quieted.add(worker);
    const processed = worker.latest?.processed ?? 0;
    const stats = asFields(answer) ?? {};
    const prefetched = startedIn(stats) - processed + (asAmount(stats.prefetch_count) || Number.MAX_SAFE_INTEGER / 2);
    return this.#write(quietField(worker), { processed, prefetched, queues });
  }

  forgetPause(queue: string): Promise<void> {
    return this.#delete([`pause ${queue}`]);
  }

  forgetQuiet(worker: Worker): Promise<void> {
    this.#quieted.delete(worker);
    return this.#delete([quietField(worker)]);
  }

  /** Ends a restart's or a quiet's own write. */
  async forgetDeparted(present: readonly Worker[]): Promise<void> {
    await Promise.all(
      [...this.#quieted].filter((worker) => !present.includes(worker)).map((worker) => this.forgetQuiet(worker)),
    );
  }

  #timeOf(note: Fields): number {
    return this.link.clock.toLocal(asAmount(note.at) ?? 0);
  }

  async #write(field: string, fields: Fields): Promise<void> {
    const note = { version, at: Math.round(this.link.now()), ...fields };
    await this.link.client.hset(this.#key, field, JSON.stringify(note));
    this.#notes.set(field, note);
  }

  async #delete(fields: readonly string[]): Promise<void> {
    if (fields.length > 0) await this.link.client.hdel(this.#key, ...fields);
    for (const field of fields) this.#notes.delete(field);
  }
}

function isSameProcess({ startedAt, latest }: Worker, notedAt: number, processed: number): boolean {
  return (startedAt ?? 0) <= notedAt + slackMs && (latest?.processed ?? processed) >= processed;
}
