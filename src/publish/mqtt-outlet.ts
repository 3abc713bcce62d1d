import type { IPublishPacket } from 'mqtt';
import { type Bus, busOf } from '../protocols/beekeeper/bus.ts';
import { encodeLog, logTopic } from '../protocols/beekeeper/log.ts';
import { decodeMessage, Rpc } from '../protocols/beekeeper/rpc.ts';
import { encodeStatus, reportPeriodMs, statusMethods, type WorkerIdentity } from '../protocols/beekeeper/status.ts';
import { encodeBatches } from '../protocols/pool/log-batch.ts';
import { mqttTopics, type PoolStatus, protocolVersion } from '../protocols/pool/protocol.ts';
import { asAmount, type Fields } from '../text/wire.ts';
import { connectLink } from '../transports/mqtt/connect.ts';
import type { Link } from '../transports/mqtt/link.ts';
import type { Delivery, OpenOutlet, Outlet, Publishable } from './outlet.ts';

/** Tells hivetop that these rows of a supervisor's table are ones it knows better from their pool. */
const mark = { hivetop: protocolVersion };
const maxUnsentBytes = 32 * 1024 * 1024;

class MqttOutlet implements Outlet {
  readonly #rpc: Rpc;
  readonly #topics: ReturnType<typeof mqttTopics>;
  #status: PoolStatus | null = null;
  /** The workers that Beekeeper's supervisors have been told of. */
  readonly #reported = new Map<number, { readonly identity: WorkerIdentity; readonly at: number }>();

  constructor(
    private readonly link: Link,
    private readonly bus: Bus,
    private readonly subject: Publishable,
  ) {
    this.#rpc = new Rpc(link, bus);
    this.#topics = mqttTopics(bus.role);
  }

  async listen(): Promise<void> {
    const { link, subject } = this;
    const topics = this.#topics;
    await Promise.all([
      link.subscribe(topics.hello, () => {
        if (this.#status)
          link.send(topics.status(subject.id), JSON.stringify({ ...subject.status(), notices: this.#status.notices }));
      }),
      link.subscribe(topics.commands(subject.id), (payload, packet) => {
        const command = decodeMessage(payload) ?? {};
        // Without the token the sender is told so, and nothing else of its command is looked at.
        subject.execute?.(this.#isAdmin(packet) ? command : { id: command.id, unauthorized: true });
      }),
      link.subscribe(topics.history(subject.id), (payload, packet) =>
        this.#sendHistory(decodeMessage(payload), packet),
      ),
    ]);
  }

  async deliver({ status, entries }: Delivery): Promise<number> {
    for (const entry of entries) this.link.send(logTopic(entry), encodeLog(entry));
    if (status) {
      this.#status = status;
      await Promise.all([this.#publishStatus(status), ...this.#tellSupervisors(status)]);
    } else if (entries.length > 0) await this.link.ping();
    return 0;
  }

  async withdraw(): Promise<void> {
    if (!this.#status) return;
    const last = { ...this.#status, time: Date.now(), services: [] };
    await Promise.all([this.#publishStatus(last), ...this.#tellSupervisors(last)]);
  }

  close(): void {
    this.link.close();
  }

  #publishStatus(status: PoolStatus): Promise<unknown> {
    return this.link.publish(this.#topics.status(status.id), JSON.stringify(status));
  }

  /** As Beekeeper's own workers do: at their start, every few seconds, and when they leave. */
  #tellSupervisors({ host, pool, services }: PoolStatus): Promise<void>[] {
    const calls: Promise<void>[] = [];
    const departed = new Map(this.#reported);
    for (const { name, workers } of services) {
      for (const { pid, state, ...metrics } of workers) {
        if (pid === null || state === 'starting') continue;
        departed.delete(pid);
        const at = performance.now();
        if (at - (this.#reported.get(pid)?.at ?? -reportPeriodMs) < reportPeriodMs) continue;
        const identity = { class: name, host, pool: pool ?? name, pid };
        // A first report that lacks its figures is soon followed by another.
        this.#reported.set(pid, {
          identity,
          at: typeof metrics.cpuPercent === 'number' ? at : at - reportPeriodMs * 0.8,
        });
        // bkpr-top prints a missing rate as 0 too, but with a warning that tears its screen.
        const rates = { jobsPerSec: 0, notificationsPerSec: 0, errorsPerSec: 0, loadPercent: 0, cpuPercent: 0 };
        const known = Object.fromEntries(Object.entries(metrics).filter(([, value]) => typeof value === 'number'));
        calls.push(
          this.#rpc.report(statusMethods.report, { ...encodeStatus(identity, { ...rates, ...known }), ...mark }),
        );
      }
    }
    for (const [pid, { identity }] of departed) {
      this.#reported.delete(pid);
      calls.push(this.#rpc.report(statusMethods.exit, { ...identity, ...mark }));
    }
    return calls;
  }

  #isAdmin(packet: IPublishPacket): boolean {
    return packet.properties?.userProperties?.auth === this.bus.tokens.admin;
  }

  /** In parts, as a broker may limit the size of a message. A message with their count, and no entries, ends it. */
  #sendHistory(request: Fields | null, packet: IPublishPacket): void {
    const { link, subject } = this;
    const topic = packet.properties?.responseTopic;
    if (!topic || !/^priv\/[^#+]+$/.test(topic) || link.unsentBytes > maxUnsentBytes) return;
    if (!this.#isAdmin(packet)) {
      link.send(topic, JSON.stringify({ id: subject.id, unauthorized: true }));
      return;
    }
    const entries = subject.logs.newest(Math.floor(asAmount(request?.count) ?? 0));
    for (const part of encodeBatches(subject.id, subject.logs.next - entries.length, entries)) link.send(topic, part);
    link.send(topic, JSON.stringify({ id: subject.id, sent: entries.length }));
  }
}

export const open: OpenOutlet = (address, { tls }) => {
  const bus = busOf(address);
  return async (subject, signal) => {
    const link = await connectLink(address, tls, signal);
    const outlet = new MqttOutlet(link, bus, subject);
    signal.addEventListener('abort', () => link.close());
    await outlet.listen().catch((error) => {
      link.close();
      throw error;
    });
    return outlet;
  };
};
