import { SourceError } from '../../errors.ts';
import type { LogEntry } from '../../logs/entry.ts';
import { decodeStatus } from '../../pool/decode.ts';
import { decodeBatch } from '../../pool/log-batch.ts';
import { mqttTopics, statusLifeMs } from '../../pool/protocol.ts';
import { asName } from '../../text/wire.ts';
import { sleep } from '../../time.ts';
import { decodeMessage, type Rpc, TokenError } from '../mqtt/rpc.ts';
import type { Report } from '../report.ts';
import type { Heard } from './channel.ts';
import { malformedNotice, PoolReports } from './reports.ts';
import { rollCall } from './roll-call.ts';

/** How long the first pool, and then each further one, is given to answer a hello. */
const firstAnswerMs = 600;
const nextAnswerMs = 200;
/** How long a history may stall. */
const historyMs = 3000;
const noReports: readonly Report[] = [];

/** Hears the `hivetop run` pools on one link. */
export class MqttPoolReader {
  readonly #topics: ReturnType<typeof mqttTopics>;
  readonly #pools = new Map<string, Heard>();
  readonly #reports: PoolReports;
  #found: Promise<void> | undefined;
  #newcomerAt = Number.NEGATIVE_INFINITY;
  #malformed = 0;
  #histories = 0;

  /** `expected` is for the roll call, and outlives the link. */
  constructor(
    private readonly rpc: Rpc,
    private readonly expected: Set<string>,
  ) {
    const { link, bus } = rpc;
    this.#topics = mqttTopics(bus.role);
    this.#reports = new PoolReports({
      // Rejects once the link has failed, so that nobody acts on what was last heard.
      read: (id) =>
        link.whileOpen((resolve) => resolve(this.#heard().filter(({ status }) => (id ?? status.id) === status.id))),
      send: async (id, command) => {
        await link.publish(this.#topics.commands(id), JSON.stringify(command), { token: bus.tokens.admin });
      },
    });
  }

  async poll(): Promise<readonly Report[]> {
    await this.#find();
    await rollCall(this.expected, async () => this.#heard());
    // A silent broker must not pass for silent pools.
    if (this.#pools.size > 0) await this.rpc.link.ping();
    else if (this.#malformed === 0) return noReports;
    return this.#reports.of(this.#heard(), malformedNotice(this.#malformed));
  }

  /** What the pools themselves have kept, oldest first. */
  async history(count: number): Promise<readonly LogEntry[]> {
    await this.#find();
    const { link, bus } = this.rpc;
    const awaited = new Set(this.#pools.keys());
    if (awaited.size === 0) return [];
    const responseTopic = `${link.privateTopic}/hivetop-${++this.#histories}`;
    const entries: LogEntry[] = [];
    let refused = false;
    let heardAt = performance.now();
    const unsubscribe = await link.subscribe(responseTopic, (payload) => {
      const message = decodeMessage(payload);
      const batch = decodeBatch(message);
      heardAt = performance.now();
      refused ||= message?.unauthorized === true;
      if (batch) for (const entry of batch.entries) entries.push(entry);
      else awaited.delete(asName(message?.id) ?? '');
    });
    for (const id of awaited)
      link.send(this.#topics.history(id), JSON.stringify({ count }), { token: bus.tokens.admin, responseTopic });
    while (awaited.size > 0 && performance.now() - heardAt < historyMs) await sleep(10);
    unsubscribe();
    if (refused) throw new TokenError(bus);
    return entries.sort((a, b) => a.time - b.time).slice(Math.max(0, entries.length - count));
  }

  #heard(): Heard[] {
    for (const [id, { at }] of this.#pools) if (Date.now() - at > statusLifeMs) this.#pools.delete(id);
    return [...this.#pools.values()];
  }

  #find(): Promise<void> {
    this.#found ??= this.#greet();
    return this.#found;
  }

  /** Pools report every second anyway. The hello only spares the wait, and says when there are none. */
  async #greet(): Promise<void> {
    const { link } = this.rpc;
    const [, heard] = await Promise.all([
      link.subscribe(this.#topics.status('+'), (payload) => this.#hear(payload)),
      link.publish(this.#topics.hello, '{}'),
    ]).catch(async (error) => {
      // A user whom the ACL keeps from these topics may still watch Beekeeper.
      if (!(error instanceof SourceError)) throw error;
      await link.ping();
      return [];
    });
    if (!heard) return;
    const deadline = performance.now() + firstAnswerMs;
    while (this.#pools.size === 0 && performance.now() < deadline) await sleep(20);
    const leftMs = (): number => this.#newcomerAt + nextAnswerMs - performance.now();
    while (leftMs() > 0) await sleep(leftMs());
  }

  #hear(payload: Buffer): void {
    const status = decodeStatus(decodeMessage(payload));
    if (!status) this.#malformed++;
    else if (status.services.length > 0) {
      if (!this.#pools.has(status.id)) this.#newcomerAt = performance.now();
      this.#pools.set(status.id, { status, at: Date.now() });
    } else {
      this.#pools.delete(status.id);
      this.expected.delete(status.id);
    }
  }
}
