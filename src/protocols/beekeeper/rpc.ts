import { inflateSync } from 'node:zlib';
import { RefusedError } from '../../errors.ts';
import { asFields, asName, type Fields, parseFields } from '../../text/wire.ts';
import { type Link, maxMessageBytes } from '../../transports/mqtt/link.ts';
import { type Bus, callTopic, notificationTopic } from './bus.ts';

/* JSON-RPC 2.0 as Beekeeper lays it on MQTT. */

const zlibHeader = 0x78;

export function encodeMessage(fields: Fields): string {
  return JSON.stringify({ jsonrpc: '2.0', ...fields });
}

/** Null for what is no JSON object, or is too large. */
export function decodeMessage(payload: Buffer): Fields | null {
  if (payload.length > maxMessageBytes) return null;
  if (payload[0] !== zlibHeader) return parseFields(payload.toString());
  try {
    return parseFields(inflateSync(payload, { maxOutputLength: maxMessageBytes }).toString());
  } catch {
    return null;
  }
}

export type Reply =
  | { readonly kind: 'result'; readonly result: unknown }
  /** The broker knows of no subscriber, or a Sinkhole worker answered in place of the service. */
  | { readonly kind: 'unserved' }
  | { readonly kind: 'timeout' }
  | { readonly kind: 'error'; readonly message: string };

const errorCodes = { notAuthorized: -403, notAvailable: -31601 } as const;

/** The token was refused, so it was made from the wrong salt. */
export class TokenError extends RefusedError {
  constructor(bus: Bus) {
    super(`Beekeeper refused the token for bus "${bus.id}"; give its bus_id as ?bus=, or its auth_salt as ?salt=`);
  }
}

/** Makes calls and sends notifications on one link. */
export class Rpc {
  #lastId = 0;
  #subscription: Promise<unknown> | undefined;
  readonly #pending = new Map<unknown, (response: Fields) => void>();

  constructor(
    readonly link: Link,
    readonly bus: Bus,
  ) {}

  /** With the admin token. Rejects when the link fails or the token is refused. */
  call(method: string, params: Fields, timeoutMs: number): Promise<Reply> {
    const { link, bus } = this;
    // The broker takes our packets in order, so the call need not wait for this.
    this.#subscription ??= link.subscribe(link.privateTopic, (payload) => {
      const response = decodeMessage(payload);
      if (response) this.#pending.get(response.id)?.(response);
    });
    const id = ++this.#lastId;
    let timer: NodeJS.Timeout;
    const reply = link.whileOpen<Reply>((resolve, reject) => {
      timer = setTimeout(resolve, timeoutMs, { kind: 'timeout' });
      this.#pending.set(id, (response) => {
        const error = asFields(response.error);
        if (!error) resolve({ kind: 'result', result: response.result });
        else if (Number(error.code) === errorCodes.notAuthorized) reject(new TokenError(bus));
        else if (Number(error.code) === errorCodes.notAvailable) resolve({ kind: 'unserved' });
        else resolve({ kind: 'error', message: asName(error.message) ?? 'an unnamed error' });
      });
      const options = { token: bus.tokens.admin, responseTopic: link.privateTopic };
      const sent = link.publish(callTopic(bus, method), encodeMessage({ method, params, id }), options);
      Promise.all([sent, this.#subscription]).then(([heard]) => heard || resolve({ kind: 'unserved' }), reject);
    });
    return reply.finally(() => {
      clearTimeout(timer);
      this.#pending.delete(id);
    });
  }

  /** A call that wants no reply, with the system token. At QoS 0 it would wedge the supervisor that gets it. */
  async report(method: string, params: Fields): Promise<void> {
    const options = { token: this.bus.tokens.system };
    await this.link.publish(callTopic(this.bus, method), encodeMessage({ method, params }), options);
  }

  /** With the admin token. Workers get it at QoS 0; sent at QoS 1, the broker tells us if its ACL drops it. */
  async notify(method: string, params: Fields): Promise<void> {
    const options = { token: this.bus.tokens.admin };
    await this.link.publish(notificationTopic(this.bus, method), encodeMessage({ method, params }), options);
  }
}
