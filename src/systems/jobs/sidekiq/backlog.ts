import { formatBytes } from '../../../text/format.ts';
import { tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import { type NextJob, OldestWait } from '../../kit/oldest-wait.ts';
import type { Keyspace } from './keyspace.ts';
import { Payload } from './payload.ts';

const largePayload = 250_000;

/** `remark` is what is unusual about it. */
type Head = NextJob & { readonly remark?: string };

function headOf(text: string | null | Unreadable): Head | null {
  if (text instanceof Unreadable) return { readySince: null, remark: `unknown: ${text.reason}` };
  if (text === null) return null;
  const { enqueuedAt, fields } = new Payload(text);
  const size = text.length < largePayload ? undefined : `${formatBytes(text.length)} in size`;
  return { readySince: enqueuedAt, bytes: text.length, remark: fields ? size : 'not JSON' };
}

/** What waits in one queue. */
export class Backlog {
  /** Undefined until it is read, and null when it cannot be. */
  waiting: number | null | undefined;
  problem: string | undefined;
  readonly wait = new OldestWait<Head>();

  constructor(
    private readonly space: Keyspace,
    private readonly name: string,
  ) {}

  /** Gives whether anything has changed. */
  async read(): Promise<boolean> {
    const { client, link } = this.space;
    const key = this.space.key(`queue:${this.name}`);
    const [askedAt, before, readySince] = [link.now(), this.waiting, this.wait.next?.readySince];
    const readHead = (): Promise<string | null | Unreadable> => tryReply(client.lindex(key, -1));
    const [length, early] = await Promise.all([tryReply(client.llen(key)), this.wait.expectsJob ? readHead() : null]);
    const waiting = length instanceof Unreadable ? null : length;
    let isEmptied = false;
    await this.wait.update(waiting, askedAt, async () => {
      const next = headOf(early ?? (await readHead()));
      isEmptied = next === null;
      return next;
    });
    if (isEmptied) await this.wait.update(0, askedAt, async () => null);
    this.waiting = isEmptied ? 0 : waiting;
    this.problem = length instanceof Unreadable ? length.reason : undefined;
    return this.waiting !== before || this.wait.next?.readySince !== readySince;
  }
}
