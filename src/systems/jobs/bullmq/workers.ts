import { groupBy } from '../../../collections.ts';
import { cleanName } from '../../../text/clean.ts';
import { asAmount, asName } from '../../../text/wire.ts';
import { tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import type { QueueKeys } from './keys.ts';

/** A worker's blocking connection, which is all that Redis knows of it. */
export type WorkerClient = {
  readonly id: string;
  /** `<prefix>:<queue>`, with the queue in base64 from Node and Rust, and plain from Python, Elixir and .NET. */
  readonly queue: string;
  /** The `name` option of the worker. */
  readonly name: string | null;
  readonly address: string;
  readonly host: string | null;
  readonly connectedAt: number | null;
  /** Its last command was one that a connection which waits for jobs sends. */
  readonly mayBlock: boolean;
};

const blockingCommand = /^(bzpopmin|brpoplpush|client)/;

/** CLIENT LIST covers every database of the server. A worker adds `:w:<name>` to its queue if it has a name. */
export function parseClientList(text: string, db: number, node: string, now: number): WorkerClient[] {
  return text.split('\n').flatMap((line) => {
    const field = (name: string): string => {
      const at = ` ${line} `.indexOf(` ${name}=`);
      return at < 0 ? '' : (line.slice(at + name.length + 1).split(' ', 1)[0] ?? '');
    };
    const [, queue, name] = /^(.*?:.+?)(?::w:(.*))?$/.exec(field('name')) ?? [];
    if (!queue || queue.endsWith(':qe') || field('db') !== String(db)) return [];
    const ageSec = asAmount(field('age'));
    const address = cleanName(field('addr'));
    const host = asName(address.replace(/^\[|\]?:\d+$/g, ''));
    const connectedAt = ageSec === null ? null : now - ageSec * 1000;
    const id = `${node}#${field('id')} ${address}`;
    return { id, queue, name: asName(name), address, host, connectedAt, mayBlock: blockingCommand.test(field('cmd')) };
  });
}

/** Python and .NET give the name to all of a worker's connections, and only one of them waits for jobs. */
function onePerWorker(clients: readonly WorkerClient[]): WorkerClient[] {
  return [...groupBy(clients, ({ name, host }) => `${name} ${host}`).values()].flatMap((all) =>
    all.some(({ mayBlock }) => mayBlock) ? all.filter(({ mayBlock }) => mayBlock) : all.slice(0, 1),
  );
}

/** CLIENT LIST costs the server time for every client, so a crowded one is asked less often. */
const restMsPerByte = 1 / 100;
const leastRestMs = 900;

export class WorkerList {
  /** The `meta` keys of the queues that the workers may mean. The very same array while no connection changes. */
  metaKeys: readonly string[] = [];
  /** Why workers cannot be listed. */
  refusal: string | null = null;
  /** Connections without a name wait for jobs as workers do, and nothing says for which queue. */
  hasUnnamed = false;
  #byQueue = new Map<string, readonly WorkerClient[]>();
  /** As `performance.now()`. */
  #readAt = Number.NEGATIVE_INFINITY;
  #restMs = 0;
  #connections = '';

  constructor(private readonly link: RedisLink) {}

  of({ prefix, name, encodedName }: QueueKeys): readonly WorkerClient[] {
    const [encoded = [], plain] = [encodedName, name].map((form) => this.#byQueue.get(`${prefix}:${form}`));
    return plain ? [...encoded, ...onePerWorker(plain)] : encoded;
  }

  async read(): Promise<void> {
    if (this.#restMs > leastRestMs && performance.now() - this.#readAt < this.#restMs) return;
    const { link } = this;
    const nodes = link.nodes();
    const replies = link.isReplica()
      ? [new Unreadable('denied', 'this server is a replica, and workers connect to its master')]
      : await Promise.all(nodes.map((node) => tryReply(node.client('LIST') as Promise<string>)));
    this.#readAt = performance.now();
    this.refusal = replies.find((reply) => reply instanceof Unreadable)?.reason ?? null;
    const lists = this.refusal ? [] : (replies as string[]);
    // Each refusal is an entry in the server's ACL log.
    this.#restMs = Math.min(
      30_000,
      this.refusal ? 30_000 : Math.max(...lists.map(({ length }) => length * restMsPerByte)),
    );
    const unnamed = new RegExp(` name= .* db=${link.db} .* cmd=(bzpopmin|brpoplpush)`);
    this.hasUnnamed = lists.some((list) => unnamed.test(list));
    const connections = lists.map((list) => list.match(/^id=\d+| (?:name|db)=\S*| cmd=(?:bz|br|client)/gm)).join();
    if (connections === this.#connections) return;
    this.#connections = connections;
    const earlier = new Map([...this.#byQueue.values()].flat().map((worker) => [worker.id, worker]));
    this.#byQueue = new Map();
    for (const [at, reply] of lists.entries()) {
      const { host, port } = nodes[at]?.options ?? {};
      // Ages come in whole seconds, so the first reading is kept to hold the start time still.
      const workers = parseClientList(reply, link.db, `${host}:${port}`, Date.now()).map(
        (worker) => (earlier.get(worker.id)?.mayBlock === worker.mayBlock ? earlier.get(worker.id) : worker) ?? worker,
      );
      // On a cluster a worker may be connected to several nodes, and is always connected to its queue's.
      for (const [queue, found] of groupBy(workers, (worker) => worker.queue)) {
        if (found.length > (this.#byQueue.get(queue)?.length ?? 0)) this.#byQueue.set(queue, found);
      }
    }
    this.metaKeys = [...this.#byQueue.keys()].flatMap((queue) => {
      const decoded = queue.replace(/[^:]+$/, (name) => Buffer.from(name, 'base64').toString());
      return queue.endsWith('=') ? [`${decoded}:meta`] : [`${decoded}:meta`, `${queue}:meta`];
    });
  }
}
