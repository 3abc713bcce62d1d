import { SourceError } from '../../../errors.ts';
import { asList, valueAt } from '../../../text/json-values.ts';
import { asName } from '../../../text/wire.ts';
import { sleep } from '../../../time.ts';
import { type JsonApi, jsonLines, nullOn } from '../../../transports/json-api.ts';

const pageSize = 500;
/** A server that ends each watch at once is not asked again without a pause. */
const shortestWatchMs = 1000;

function versionOf(object: unknown): string | undefined {
  return asName(valueAt(object, 'metadata', 'resourceVersion')) ?? undefined;
}

/** The objects of one kind: listed once, and then kept current by a watch. Only what `read` gives is kept. */
export class WatchedList<T> {
  /** By uid. */
  items = new Map<string, T>();
  revision = 0;
  /** Why it is no longer current. */
  failure: unknown;
  #version: string | undefined;

  /** `read` also sees the last state of an object that is deleted. */
  constructor(
    private readonly api: JsonApi,
    private readonly path: string,
    private readonly labelSelector: string | undefined,
    private readonly read: (object: unknown) => T,
  ) {}

  async open(): Promise<void> {
    await this.#list();
    this.#keepCurrent().catch((error) => {
      this.failure = error;
    });
  }

  async #list(): Promise<void> {
    const items = new Map<string, T>();
    let next: unknown;
    do {
      const query = { labelSelector: this.labelSelector, limit: pageSize, continue: next as string | undefined };
      const page = await this.api.call(this.path, { query });
      if (!versionOf(page)) throw new SourceError('the cluster sent a list that cannot be read');
      for (const object of asList(valueAt(page, 'items'))) this.#put(items, object);
      this.#version = versionOf(page);
      next = valueAt(page, 'metadata', 'continue');
    } while (typeof next === 'string' && next !== '');
    this.items = items;
    this.revision++;
  }

  /** A watch ends by itself after a while. It ends when the connection is closed, by throwing. */
  async #keepCurrent(): Promise<never> {
    for (;;) {
      const began = performance.now();
      const isTooOld = (await this.#watch().catch(nullOn(410))) !== 'ended';
      if (performance.now() - began < shortestWatchMs) await sleep(shortestWatchMs);
      if (isTooOld) await this.#list();
    }
  }

  async #watch(): Promise<'ended' | 'too old'> {
    const { labelSelector } = this;
    const query = { labelSelector, watch: true, allowWatchBookmarks: true, resourceVersion: this.#version };
    for await (const { type, object } of jsonLines(await this.api.open(this.path, { query }))) {
      if (type === 'ERROR') return 'too old';
      this.#version = versionOf(object) ?? this.#version;
      if (type === 'BOOKMARK') continue;
      const uid = this.#put(this.items, object);
      if (type === 'DELETED') this.items.delete(uid);
      this.revision++;
    }
    return 'ended';
  }

  #put(items: Map<string, T>, object: unknown): string {
    const uid = asName(valueAt(object, 'metadata', 'uid')) ?? '';
    items.set(uid, this.read(object));
    return uid;
  }
}
