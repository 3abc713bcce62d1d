import { compareText, getOrAdd, unique } from '../../../collections.ts';
import { WatchedSet } from '../../../transports/redis/collections.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import { ReadSchedule } from '../../kit/read-schedule.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { bindingKey, bindingPattern, parseBindingKey } from './keys.ts';

const maxMembers = 10_000;
const usualSeparator = '\x06\x16';
const usualMailbox = 'celery.pidbox';

/** These feed only the short-lived queues of answers and events. */
const isInternal = (exchange: string): boolean => /^reply\..*\.pidbox$|^celeryev$/.test(exchange);
const isMailbox = (exchange: string): boolean => exchange.endsWith('.pidbox');

/** A member is a routing key, a pattern and a queue, with `sep` between them. The pattern is nearly always empty. */
function separatorIn(member: string): string | undefined {
  if (member.includes(usualSeparator)) return usualSeparator;
  return /^[\w.-]*?([^\w.-]{1,8}?)\1/.exec(member.slice(0, 1000))?.[1];
}

type Exchange = { readonly set: WatchedSet; members: ReadonlySet<string>; isCut: boolean };

/** The queues and workers that have been declared. Both outlive their use. */
export class Bindings {
  queues: readonly string[] = [];
  /** The node names that have a mailbox. A worker that was killed leaves its own behind. */
  nodes: readonly string[] = [];
  /** The exchanges on which workers take control messages. */
  mailboxes: readonly string[] = [usualMailbox];
  /** The `sep` of the transport options. */
  separator = usualSeparator;
  readonly #exchanges = new Map<string, Exchange>();
  readonly #schedule: ReadSchedule<string>;
  #routes = new Map<string, string>();

  constructor(
    private readonly link: RedisLink,
    private readonly prefix: string,
  ) {
    this.#schedule = new ReadSchedule({ intervalMs: link.intervalMs, restMsPerItem: 200 });
  }

  /** There is no queue beyond `queues`. */
  get isComplete(): boolean {
    return this.link.hasAllKeys() && ![...this.#exchanges.values()].some(({ isCut }) => isCut);
  }

  /** The queue that a message came from. Celery sends most through no exchange, under the queue's name. */
  queueOf(exchange: string, routingKey: string): string {
    return this.#routes.get(`${exchange} ${routingKey}`) ?? this.#routes.get(exchange) ?? routingKey;
  }

  async read(): Promise<void> {
    const found = this.link.keys(bindingPattern).flatMap((key) => {
      const { prefix, exchange = '' } = parseBindingKey(key) ?? {};
      return prefix === this.prefix && !isInternal(exchange) ? exchange : [];
    });
    const names = new Set([usualMailbox, ...found]);
    let hasChanged = false;
    for (const name of this.#exchanges.keys()) if (!names.has(name)) hasChanged = this.#exchanges.delete(name);
    await this.#schedule.run(names, async (name) => {
      const isNew = await this.#readExchange(name);
      hasChanged ||= isNew;
      return isNew;
    });
    if (hasChanged) this.#index();
  }

  /** Has the names of the nodes read in the next poll. */
  wake(): void {
    for (const mailbox of this.mailboxes) this.#schedule.wake(mailbox);
  }

  async #readExchange(name: string): Promise<boolean> {
    const exchange = getOrAdd(this.#exchanges, name, () => ({
      set: new WatchedSet(this.link.client, bindingKey(this.prefix, name), maxMembers),
      members: new Set<string>(),
      isCut: false,
    }));
    const listing = known(await tryReply(exchange.set.read()));
    exchange.isCut = !isMailbox(name) && (listing?.cut ?? true);
    if (!listing || listing.items === exchange.members) return false;
    exchange.members = listing.items;
    return true;
  }

  #index(): void {
    const [queues, nodes, mailboxes, separators]: [string[], string[], string[], string[]] = [[], [], [], []];
    this.#routes = new Map();
    for (const [exchange, { members }] of this.#exchanges) {
      for (const member of members) {
        const separator = separatorIn(member) ?? this.separator;
        const [routingKey, , queue] = member.split(separator);
        // Each worker has a queue of its own for a broadcast, which is never a list.
        if (!queue || queue.startsWith('bcast.')) continue;
        separators.push(separator);
        if (isMailbox(exchange)) {
          nodes.push(queue.slice(0, -exchange.length - 1));
          mailboxes.push(exchange);
        } else {
          queues.push(queue);
          this.#routes.set(exchange, queue).set(`${exchange} ${routingKey}`, queue);
        }
      }
    }
    this.queues = unique(queues).sort(compareText);
    this.nodes = unique(nodes);
    this.mailboxes = mailboxes.length > 0 ? unique(mailboxes) : this.mailboxes;
    // Members from before `sep` was set stay.
    this.separator = separators.find((one) => one !== usualSeparator) ?? separators[0] ?? this.separator;
  }
}
