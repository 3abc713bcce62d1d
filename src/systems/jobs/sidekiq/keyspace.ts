import { cleanName } from '../../../text/clean.ts';
import { tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';

/** The keys of one Sidekiq installation: a whole database, or one namespace in it. */
export class Keyspace {
  readonly #problems = new Map<string, string>();

  constructor(
    readonly link: RedisLink,
    /** Empty, or a namespace with its colon. Members of sets do not carry it. */
    readonly prefix: string,
  ) {}

  get client(): RedisLink['client'] {
    return this.link.client;
  }

  /** The namespace for people; empty where there is none. */
  get namespace(): string {
    return cleanName(this.prefix.slice(0, -1));
  }

  /** What is put in front of a name that another namespace has too. */
  get label(): string {
    return this.prefix && `${this.namespace}:`;
  }

  /** Turns a time on the server's clock into one on ours. */
  toLocal(time: number): number {
    return this.link.clock.toLocal(time);
  }

  key(name: string): string {
    return this.prefix + name;
  }

  /** The reply, or null. Why `subject` cannot be read is then among the `notices`, until it can be. */
  async read<T>(subject: string, reply: Promise<T>): Promise<T | null> {
    const value = await tryReply(reply);
    if (value instanceof Unreadable) {
      this.#problems.set(subject, value.reason);
      return null;
    }
    this.#problems.delete(subject);
    return value;
  }

  problem(subject: string): string | undefined {
    return this.#problems.get(subject);
  }

  get notices(): string[] {
    return [...this.#problems].map(([subject, reason]) => `cannot read ${subject}: ${reason}`);
  }
}
