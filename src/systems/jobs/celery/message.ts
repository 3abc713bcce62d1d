import { randomUUID } from 'node:crypto';
import { asFields, type Fields, parseFields, parseJson } from '../../../text/wire.ts';

/* The envelope around every task, event, question and answer. */

/** Null unless the body is plain JSON. No other format is ever decoded, since unpickling runs code. */
export function bodyJson(envelope: Fields | null): string | null {
  if (typeof envelope?.body !== 'string' || envelope['content-type'] !== 'application/json') return null;
  if (asFields(envelope.headers)?.compression) return null;
  const isBase64 = asFields(envelope.properties)?.body_encoding === 'base64';
  return isBase64 ? Buffer.from(envelope.body, 'base64').toString() : envelope.body;
}

/** Null where it cannot be read. */
export function bodyOf(envelope: Fields | null): unknown {
  const json = bodyJson(envelope);
  return json === null ? null : parseJson(json);
}

const usualStart = '{"body": "';
const quote = 0x22;

/** As `bodyOf`. Celery writes the body first, and where that is JSON, the rest of the envelope need not be parsed. */
export function bodyIn(message: Buffer): unknown {
  const start = message.toString('latin1', 0, message.indexOf(quote, usualStart.length));
  const json = start.startsWith(usualStart) && Buffer.from(start.slice(usualStart.length), 'base64').toString();
  return (json && parseJson(json)) || bodyOf(parseFields(message.toString()));
}

/** Every field is needed: all workers get each control message, and one without `delivery_tag` makes them exit. */
export function controlMessage(exchange: string, body: Fields): string {
  return JSON.stringify({
    body: Buffer.from(JSON.stringify(body)).toString('base64'),
    'content-encoding': 'utf-8',
    'content-type': 'application/json',
    headers: { clock: 0, expires: 0 },
    properties: {
      body_encoding: 'base64',
      delivery_info: { exchange, routing_key: '' },
      delivery_mode: 2,
      delivery_tag: randomUUID(),
      priority: 0,
    },
  });
}

/** A task's id, name, `eta` and `retries`. Celery's first message protocol has them in the body. */
export function taskFields(envelope: Fields | null): Fields {
  const headers = asFields(envelope?.headers);
  return (headers?.task === undefined ? asFields(bodyOf(envelope)) : headers) ?? {};
}

/** When it is due. A time without a zone is in UTC. */
export function etaOf({ eta }: Fields): number | null {
  if (typeof eta !== 'string') return null;
  return Date.parse(/(?:Z|[+-]\d\d:?\d\d)$/.test(eta) ? eta : `${eta}Z`) || null;
}
