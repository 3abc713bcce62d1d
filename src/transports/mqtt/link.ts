import type { IPublishPacket, MqttClient } from 'mqtt';
import { describeError, RefusedError, SourceError } from '../../errors.ts';
import { cleanName } from '../../text/clean.ts';
import { PublishFastPath } from './publish-fast-path.ts';
import { Transport } from './transport.ts';

export const maxMessageBytes = 64 * 1024 * 1024;

type MessageHandler = (payload: Buffer, packet: IPublishPacket) => void;

type PublishOptions = {
  /** Sent as the user property `auth`. */
  readonly token?: string;
  readonly responseTopic?: string;
};

type Route = { readonly filter: string; readonly matches: (topic: string) => boolean; readonly handle: MessageHandler };

type Feed = { readonly matches: Route['matches']; readonly take: (text: string) => void };

const reasonCodes = { noSubscribers: 0x10, notAuthorized: 0x87 } as const;

function matcher(filter: string): Route['matches'] {
  const levels = filter.split('/').map((level) => (level === '+' ? '[^/]*' : level.replace(/[^\w#]/g, '\\$&')));
  const pattern = new RegExp(`^${levels.join('/')}$`.replace(/\/#\$$/, '(?:/|$)'));
  return (topic) => pattern.test(topic);
}

/** One MQTT 5 connection. It never reconnects: once it has failed, everything on it rejects with the cause. */
export class Link {
  #failure: SourceError | null = null;
  #routes: readonly Route[] = [];
  #feeds: readonly Feed[] = [];
  #messageBytes = 0;
  #pongs: (() => void)[] = [];
  /** Ids of messages that had no subscriber. MQTT.js does not hand that code to the publisher. */
  readonly #unheard = new Set<number | undefined>();
  readonly #waiting = new Set<(error: SourceError) => void>();

  constructor(private readonly client: MqttClient) {
    if (client.stream instanceof Transport) {
      const takerFor = (topic: string): Feed['take'] | null =>
        this.#feeds.find((feed) => feed.matches(topic))?.take ?? null;
      client.stream.fastPath = new PublishFastPath(takerFor, maxMessageBytes);
    }
    client.on('message', (topic, payload, packet) => {
      this.#messageBytes += payload.length;
      for (const route of this.#routes) if (route.matches(topic)) route.handle(payload, packet);
    });
    client.on('packetreceive', (packet) => {
      if (packet.cmd === 'pingresp') this.#pongs.shift()?.();
      else if (packet.cmd === 'puback' && packet.reasonCode === reasonCodes.noSubscribers) {
        this.#unheard.add(packet.messageId);
      }
    });
    client.on('error', (error) => this.#fail(describeError(error)));
    client.on('close', () => this.#fail('the broker closed the connection'));
  }

  /** The one topic tree that Beekeeper's ACL lets this client, and no other, read. */
  get privateTopic(): string {
    return `priv/${this.client.options.clientId}`;
  }

  /** Over a WebSocket, only whole messages count. */
  get bytesReceived(): number {
    const { stream } = this.client;
    return stream instanceof Transport ? stream.bytesRead : this.#messageBytes;
  }

  /** Bytes that the broker has not taken yet. A publisher drops messages rather than let this grow. */
  get unsentBytes(): number {
    return this.client.stream.writableLength;
  }

  /** Settles as `start` says, or rejects as soon as the link fails. */
  whileOpen<T>(start: (resolve: (value: T) => void, reject: (error: Error) => void) => void): Promise<T> {
    if (this.#failure) return Promise.reject(this.#failure);
    const waiting = this.#waiting;
    let onFailure: (error: SourceError) => void;
    return new Promise<T>((resolve, reject) => {
      onFailure = reject;
      waiting.add(reject);
      start(resolve, reject);
    }).finally(() => waiting.delete(onFailure));
  }

  /**
   * At QoS 0. Several handlers may share a filter, but overlapping filters may get a message twice.
   * Resolves, once the broker has agreed, with a function that ends the subscription.
   */
  subscribe(filter: string, handle: MessageHandler): Promise<() => void> {
    const route = { filter, matches: matcher(filter), handle };
    this.#routes = [...this.#routes, route];
    const unsubscribe = (): void => {
      this.#routes = this.#routes.filter((other) => other !== route);
      if (!this.#failure && !this.#routes.some((other) => other.filter === filter)) this.client.unsubscribe(filter);
    };
    return this.whileOpen((resolve, reject) => {
      this.client.subscribe(filter, { qos: 0 }, (error) => {
        if (error) reject(this.#refusal(error, `read ${filter}`));
        else resolve(unsubscribe);
      });
    });
  }

  /** For a busy topic that nothing else on this link subscribes to. A message that is too large reads as empty. */
  async follow(filter: string, take: Feed['take']): Promise<void> {
    this.#feeds = [...this.#feeds, { matches: matcher(filter), take }];
    await this.subscribe(filter, (payload) => take(payload.length > maxMessageBytes ? '' : payload.toString()));
  }

  /** At QoS 0: nothing tells whether it arrived. */
  send(topic: string, payload: string | Buffer, options: PublishOptions = {}): void {
    if (!this.#failure) this.client.publish(topic, payload, { qos: 0, properties: propertiesOf(options) });
  }

  /** At QoS 1. Resolves with false if the broker says that nobody subscribes to the topic; not all brokers do. */
  publish(topic: string, payload: string | Buffer, options: PublishOptions = {}): Promise<boolean> {
    return this.whileOpen((resolve, reject) => {
      this.client.publish(topic, payload, { qos: 1, properties: propertiesOf(options) }, (error, packet) => {
        if (error) reject(this.#refusal(error, `write to ${topic}`));
        else resolve(!this.#unheard.delete(packet?.messageId));
      });
    });
  }

  /** Once this resolves, all that the broker had sent before it got the ping has been handled. */
  ping(): Promise<void> {
    return this.whileOpen((resolve) => {
      this.#pongs.push(resolve);
      this.client.sendPing();
    });
  }

  /** Lets go at once. To be sure that earlier messages left, await a ping first. */
  close(): void {
    this.#fail('the connection was closed');
  }

  #refusal(error: Error, action: string): SourceError {
    const denied = (error as { code?: unknown }).code === reasonCodes.notAuthorized;
    return denied
      ? new RefusedError(`the broker's ACL does not let this user ${action}`)
      : new SourceError(describeError(error));
  }

  #fail(cause: string): void {
    if (this.#failure) return;
    this.#failure = new SourceError(cleanName(cause));
    for (const reject of this.#waiting) reject(this.#failure);
    this.client.end(true);
  }
}

function propertiesOf({ token, responseTopic }: PublishOptions): IPublishPacket['properties'] {
  return { ...(token && { userProperties: { auth: token } }), ...(responseTopic && { responseTopic }) };
}
