import { SourceError } from '../../../errors.ts';
import type { Controls } from '../../../model/controls.ts';
import type { LogEntry } from '../../../model/log-entry.ts';
import type { Observation } from '../../../model/observation.ts';
import type { LogRequest } from '../../../model/source.ts';
import { decodeMessage, type Rpc } from '../../../protocols/beekeeper/rpc.ts';
import { decodeStatus } from '../../../protocols/pool/decode.ts';
import { mqttTopics, statusLifeMs } from '../../../protocols/pool/protocol.ts';
import { formatList } from '../../../text/format.ts';
import { sleep } from '../../../time.ts';
import { waitFor } from '../../kit/wait-for.ts';
import { awaitPools } from './await-pools.ts';
import { poolLabel, type ReceivedStatus } from './channel.ts';
import { PoolHistory } from './mqtt-history.ts';
import { malformedNotice, PoolObserver } from './observer.ts';

/** How long the first pool, and then each further one, is given to answer a hello. */
const firstAnswerMs = 600;
const nextAnswerMs = 200;
const noObservations: readonly Observation[] = [];

/** Hears the `hivetop run` pools on one link. */
export class MqttPoolReader {
  readonly #topics: ReturnType<typeof mqttTopics>;
  readonly #pools = new Map<string, ReceivedStatus>();
  readonly #observer: PoolObserver;
  #found: Promise<void> | undefined;
  #newcomerAt = Number.NEGATIVE_INFINITY;
  #malformed = 0;

  /** `expected` is for `awaitPools`, and outlives the link. */
  constructor(
    private readonly rpc: Rpc,
    private readonly expected: Set<string>,
  ) {
    const { link, bus } = rpc;
    this.#topics = mqttTopics(bus.role);
    this.#observer = new PoolObserver({
      // Rejects once the link has failed, so that nobody acts on what was last heard.
      read: (id) =>
        link.whileOpen((resolve) => resolve(this.#received().filter(({ status }) => (id ?? status.id) === status.id))),
      send: async (id, command) => {
        await link.publish(this.#topics.commands(id), JSON.stringify(command), { token: bus.tokens.admin });
      },
    });
  }

  controls(systemId: string): Controls | undefined {
    return this.#observer.controls(systemId);
  }

  async poll(): Promise<readonly Observation[]> {
    await this.#find();
    await awaitPools(this.expected, async () => this.#received());
    // A silent broker must not pass for silent pools.
    if (this.#pools.size > 0) await this.rpc.link.ping();
    else if (this.#malformed === 0) return noObservations;
    return this.#observer.observe(this.#received(), malformedNotice(this.#malformed));
  }

  /** What the pools themselves have kept, oldest first. */
  async history(count: number, notice: LogRequest['notice']): Promise<readonly LogEntry[]> {
    await this.#find();
    const pools = [...this.#pools.values()];
    if (pools.length === 0) return [];
    const history = new PoolHistory(this.rpc, this.#pools.keys(), count);
    const entries = await history.read();
    const missing = pools.flatMap(({ status }) => (history.missing.has(status.id) ? [poolLabel(status)] : []));
    if (missing.length > 0) notice(`the history of ${formatList(missing)} did not arrive in full`);
    return entries;
  }

  #received(): ReceivedStatus[] {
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
    const [, hasListeners] = await Promise.all([
      link.subscribe(this.#topics.status('+'), (payload) => this.#hear(payload)),
      link.publish(this.#topics.hello, '{}'),
    ]).catch(async (error) => {
      // A user whom the ACL keeps from these topics may still watch Beekeeper.
      if (!(error instanceof SourceError)) throw error;
      await link.ping();
      return [];
    });
    if (!hasListeners) return;
    await waitFor(() => this.#pools.size > 0, { timeoutMs: firstAnswerMs, everyMs: 20 });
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
