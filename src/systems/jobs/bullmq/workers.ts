import { groupBy } from '../../../collections.ts';
import { cleanName } from '../../../text/clean.ts';
import { asAmount, asName } from '../../../text/wire.ts';
import { tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { type QueueKeys, queueKeys } from './keys.ts';

/** A worker's blocking connection, which is all that Redis knows of it. */
export type WorkerClient = {
  readonly id: string;
  readonly queue: QueueKeys;
  /** The `name` option of the worker. */
  readonly name: string | null;
  readonly address: string;
  readonly host: string | null;
  readonly connectedAt: number | null;
};

/** A worker calls itself `<prefix>:<base64 of the queue>`, and adds `:w:<name>` if it has one. */
function parseClientName(text: string): { queue: QueueKeys; name: string | null } | null {
  const [, prefix, encoded = '', name] =
    /^(.*?):((?:[A-Za-z\d+/]{4})*[A-Za-z\d+/]{2}[A-Za-z\d+/=]{2})(?::w:(.*))?$/.exec(text) ?? [];
  return prefix === undefined
    ? null
    : { queue: queueKeys(prefix, Buffer.from(encoded, 'base64').toString()), name: asName(name) };
}

/** CLIENT LIST covers every database of the server. */
export function parseClientList(text: string, db: number, node: string, now: number): WorkerClient[] {
  return text.split('\n').flatMap((line) => {
    const field = (name: string): string => {
      const at = ` ${line} `.indexOf(` ${name}=`);
      return at < 0 ? '' : (line.slice(at + name.length + 1).split(' ', 1)[0] ?? '');
    };
    const worker = parseClientName(field('name'));
    if (!worker || field('db') !== String(db)) return [];
    const ageSec = asAmount(field('age'));
    const address = cleanName(field('addr'));
    const host = asName(address.replace(/^\[|\]?:\d+$/g, ''));
    const id = `${node}#${field('id')} ${address}`;
    return [{ ...worker, id, address, host, connectedAt: ageSec === null ? null : now - ageSec * 1000 }];
  });
}

/** CLIENT LIST costs the server time for every client, so a crowded one is asked less often. */
const restMsPerByte = 1 / 100;
const leastRestMs = 900;

export class WorkerList {
  /** By the `base` of their queue. The very same map while no connection comes, goes or is named. */
  byQueue = new Map<string, readonly WorkerClient[]>();
  /** Why workers cannot be listed. */
  refusal: string | null = null;
  /** When the list was last read, as `performance.now()`. */
  #readAt = Number.NEGATIVE_INFINITY;
  #restMs = 0;
  #connections = '';

  constructor(private readonly link: RedisLink) {}

  async read(): Promise<void> {
    if (this.#restMs > leastRestMs && performance.now() - this.#readAt < this.#restMs) return;
    const nodes = this.link.nodes();
    const replies = await Promise.all(nodes.map((node) => tryReply(node.client('LIST') as Promise<string>)));
    this.#readAt = performance.now();
    this.refusal = replies.find((reply) => reply instanceof Unreadable)?.reason ?? null;
    const lists = this.refusal ? [] : (replies as string[]);
    // Each refusal is an entry in the server's ACL log.
    this.#restMs = this.refusal
      ? 30_000
      : Math.min(30_000, Math.max(...lists.map(({ length }) => length * restMsPerByte)));
    const connections = lists.map((list) => list.match(/^id=\d+| (?:name|db)=\S*/gm)).join();
    if (connections === this.#connections) return;
    this.#connections = connections;
    const earlier = new Map([...this.byQueue.values()].flat().map((worker) => [worker.id, worker]));
    this.byQueue = new Map();
    for (const [at, reply] of lists.entries()) {
      const { host, port } = nodes[at]?.options ?? {};
      // Ages come in whole seconds, so the first reading is kept to hold the start time still.
      const workers = parseClientList(reply, this.link.db, `${host}:${port}`, Date.now()).map(
        (worker) => earlier.get(worker.id) ?? worker,
      );
      // On a cluster a worker may be connected to several nodes, and is always connected to its queue's.
      for (const [base, found] of groupBy(workers, (worker) => worker.queue.base)) {
        if (found.length > (this.byQueue.get(base)?.length ?? 0)) this.byQueue.set(base, found);
      }
    }
  }
}
