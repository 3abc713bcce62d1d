import { tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';

/** The keys of one application's Horizon. */
export class Keyspace {
  readonly client: RedisLink['client'];
  /** By what could not be read when it was last tried. */
  readonly #problems = new Map<string, string>();

  constructor(
    readonly link: RedisLink,
    readonly prefix: string,
  ) {
    this.client = link.client;
  }

  key(name: string): string {
    return this.prefix + name;
  }

  get notices(): string[] {
    return [...this.#problems].map(([subject, reason]) => `Horizon: cannot read ${subject}: ${reason}.`);
  }

  /** A refused command or a key of the wrong type costs only `subject`, and gives null. */
  async read<T>(subject: string, reading: Promise<T>): Promise<T | null> {
    const result = await tryReply(reading);
    if (result instanceof Unreadable) {
      this.#problems.set(subject, result.reason);
      return null;
    }
    this.#problems.delete(subject);
    return result;
  }

  /** Other programs have keys of these names too. Only Horizon scores jobs by negative seconds, or has such members. */
  async isHorizon(): Promise<boolean> {
    const { client } = this;
    const hasJobs = async (set: string): Promise<boolean> => (await client.zcount(this.key(set), -1e10, -1e9)) > 0;
    const hasProcess = async (kind: string, field: string): Promise<boolean> => {
      const [name] = await client.zrevrange(this.key(`${kind}s`), 0, 0);
      return name !== undefined && (await client.hexists(this.key(`${kind}:${name}`), field)) === 1;
    };
    const signs = [
      hasJobs('recent_jobs'),
      hasJobs('failed_jobs'),
      hasProcess('master', 'supervisors'),
      hasProcess('supervisor', 'processes'),
      client.srandmember(this.key('measured_queues')).then((member) => member?.includes('queue:')),
    ];
    return (await Promise.all(signs.map(tryReply))).includes(true);
  }
}

/** One of Horizon's times, which are seconds with a fraction, in milliseconds. Its sets hold them negated. */
export function toMs(seconds: string | number | null | undefined): number | null {
  const ms = Math.abs(Number(seconds ?? Number.NaN)) * 1000;
  return ms > 0 && ms < 1e14 ? ms : null;
}
