import { connect, type Socket } from 'node:net';
import { describeError, SourceError } from '../../../errors.ts';
import type { Place } from '../../../model/machine.ts';
import { socketOptions } from '../../../transports/sockets.ts';
import { parseStats, parseTubes, type Reply, ReplyReader, type Stats } from './replies.ts';

/** `take` gives whether that was the last reply that it awaited. */
type Waiter = {
  readonly wantsWhole: boolean;
  readonly take: (reply: Reply) => boolean;
  readonly reject: (error: Error) => void;
};

const failures: ReadonlySet<string> = new Set(['OUT_OF_MEMORY', 'INTERNAL_ERROR', 'BAD_FORMAT', 'UNKNOWN_COMMAND']);

/** Replies keep the order of the commands, so all commands of one tick go out in one write. */
export class Client {
  readonly #socket: Socket;
  #waiters: Waiter[] = [];
  #answered = 0;
  #unsent = '';
  #failure: SourceError | null = null;

  constructor(place: Place) {
    const reader = new ReplyReader(
      (reply) => this.#take(reply),
      () => this.#waiters[this.#answered]?.wantsWhole ?? false,
    );
    let heard = false;
    const hungUp = (): void =>
      this.close(`the server closed the connection${heard ? '' : ' at once; is it Beanstalkd?'}`);
    this.#socket = connect({ ...socketOptions(place), noDelay: true })
      .on('data', (chunk) => {
        heard = true;
        try {
          reader.push(chunk);
        } catch (error) {
          this.close(error);
        }
      })
      .on('error', (error: NodeJS.ErrnoException) => (error.code === 'ECONNRESET' ? hungUp() : this.close(error)))
      .on('close', hungUp);
  }

  get bytesReceived(): number {
    return this.#socket.bytesRead;
  }

  close(cause: unknown = 'the connection was closed'): void {
    this.#failure ??= cause instanceof SourceError ? cause : new SourceError(describeError(cause));
    this.#socket.destroy();
    for (const waiter of this.#waiters.splice(0)) waiter.reject(this.#failure);
  }

  async send(command: string): Promise<Reply> {
    return (await this.sendAll([command], (reply) => reply))[0] as Reply;
  }

  /** Commands are Latin-1, so a body can hold any bytes. `keep` takes what is wanted of each reply as it comes, so that the bodies are never all held. */
  sendAll<Kept>(
    commands: readonly string[],
    keep: (reply: Reply, at: number) => Kept,
    wantsWhole = false,
  ): Promise<Kept[]> {
    if (this.#failure) return Promise.reject(this.#failure);
    if (commands.length === 0) return Promise.resolve([]);
    if (this.#unsent === '') queueMicrotask(() => this.#flush());
    this.#unsent += `${commands.join('\r\n')}\r\n`;
    return new Promise((resolve, reject) => {
      const kept: Kept[] = [];
      const take = (reply: Reply): boolean => {
        if (kept.push(keep(reply, kept.length)) < commands.length) return false;
        resolve(kept);
        return true;
      };
      this.#waiters.push({ wantsWhole, take, reject });
    });
  }

  async serverStats(): Promise<Stats> {
    return parseStats((await this.send('stats')).body);
  }

  async tubes(): Promise<string[]> {
    return parseTubes((await this.send('list-tubes')).body);
  }

  /** Null when it has gone, which is normal for a tube as well as for a job. */
  async stats(of: 'tube' | 'job', key: string | number): Promise<Stats | null> {
    const reply = await this.send(`stats-${of} ${key}`);
    return reply.status === 'OK' ? parseStats(reply.body) : null;
  }

  /** Null for a job that has gone. */
  jobStats(ids: readonly number[]): Promise<(Stats | null)[]> {
    const commands = ids.map((id) => `stats-job ${id}`);
    return this.sendAll(commands, ({ status, body }) => (status === 'OK' ? parseStats(body) : null));
  }

  /** Each job's whole body, or null. */
  bodies(ids: readonly number[]): Promise<(Buffer | null)[]> {
    const commands = ids.map((id) => `peek ${id}`);
    return this.sendAll(commands, ({ whole }) => whole ?? null, true);
  }

  /** For each tube, the id of the job that is first in line. Using a tube keeps it alive, so it is let go at once. */
  async firstJobs(tubes: readonly string[], state: 'ready' | 'delayed' | 'buried'): Promise<(number | null)[]> {
    if (tubes.length === 0) return [];
    const commands = [...tubes.flatMap((tube) => [`use ${tube}`, `peek-${state}`]), 'use default'];
    const ids = await this.sendAll(commands, ({ id }) => (id === null ? null : Number(id)));
    return ids.filter((_, at) => at % 2 === 1);
  }

  async firstJob(tube: string, state: 'ready' | 'delayed' | 'buried'): Promise<number | null> {
    return (await this.firstJobs([tube], state))[0] ?? null;
  }

  #flush(): void {
    if (!this.#failure) this.#socket.write(this.#unsent, 'latin1');
    this.#unsent = '';
  }

  #take(reply: Reply): void {
    const waiter = this.#waiters[this.#answered];
    if (!waiter) throw new SourceError('this is not a Beanstalkd server: it spoke unasked');
    if (failures.has(reply.status)) waiter.reject(new SourceError(`the server answered ${reply.status}`));
    if (!waiter.take(reply)) return;
    this.#answered++;
    // Shifting a long array for each reply would take quadratic time.
    if (this.#answered * 2 >= this.#waiters.length) {
      this.#waiters = this.#waiters.slice(this.#answered);
      this.#answered = 0;
    }
  }
}
