import { getOrAdd } from '../../../collections.ts';
import type { LogEntry } from '../../../model/log-entry.ts';
import { decodeMessage, type Rpc, TokenError } from '../../../protocols/beekeeper/rpc.ts';
import { decodeBatch } from '../../../protocols/pool/log-batch.ts';
import { mqttTopics } from '../../../protocols/pool/protocol.ts';
import { asAmount, asName } from '../../../text/wire.ts';
import { sleep } from '../../../time.ts';

/** How long an answer may stall. */
const patienceMs = 3000;
/** Among several answers, one that stalls halfway is soon asked for again. */
const brokenOffMs = 500;

let rounds = 0;

/** The newest entries that some pools have kept. */
export class PoolHistory {
  /** The pools whose whole answer has not come. */
  readonly missing: Set<string>;
  #entries: LogEntry[] = [];
  /** What has come from each of those. */
  readonly #partial = new Map<string, LogEntry[]>();

  constructor(
    private readonly rpc: Rpc,
    ids: Iterable<string>,
    private readonly count: number,
  ) {
    this.missing = new Set(ids);
  }

  /** Oldest first. */
  async read(): Promise<readonly LogEntry[]> {
    await this.#ask([...this.missing]);
    // A broker drops messages when too many wait for one client, as when several full pools answer at once.
    if (this.#partial.size > 0) for (const id of [...this.missing]) await this.#ask([id]);
    for (const entries of this.#partial.values()) this.#keep(entries);
    return this.#newest();
  }

  async #ask(ids: readonly string[]): Promise<void> {
    const { link, bus } = this.rpc;
    const responseTopic = `${link.privateTopic}/hivetop-${++rounds}`;
    const awaited = new Set(ids);
    for (const id of ids) this.#partial.delete(id);
    let refused = false;
    let heardAt = performance.now();
    const unsubscribe = await link.subscribe(responseTopic, (payload) => {
      const message = decodeMessage(payload);
      const id = asName(message?.id) ?? '';
      const batch = decodeBatch(message);
      const entries = getOrAdd(this.#partial, id, () => []);
      heardAt = performance.now();
      refused ||= message?.unauthorized === true;
      if (batch) for (const entry of batch.entries) entries.push(entry);
      else if (awaited.delete(id) && entries.length >= (asAmount(message?.sent) ?? 0)) {
        this.missing.delete(id);
        this.#partial.delete(id);
        this.#keep(entries);
      }
    });
    const request = JSON.stringify({ count: this.count });
    for (const id of ids)
      link.send(mqttTopics(bus.role).history(id), request, { token: bus.tokens.admin, responseTopic });
    const waitMs = (): number => (ids.length > 1 && this.#partial.size > 0 ? brokenOffMs : patienceMs);
    while (awaited.size > 0 && performance.now() - heardAt < waitMs()) await sleep(10);
    unsubscribe();
    if (refused) throw new TokenError(bus);
  }

  #keep(entries: readonly LogEntry[]): void {
    for (const entry of entries) this.#entries.push(entry);
    if (this.#entries.length > 2 * this.count) this.#entries = this.#newest();
  }

  #newest(): LogEntry[] {
    return this.#entries.sort((a, b) => a.time - b.time).slice(Math.max(0, this.#entries.length - this.count));
  }
}
