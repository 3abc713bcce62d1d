import { createHash } from 'node:crypto';
import { inflateSync } from 'node:zlib';
import type { Facts } from '../../../model/observation.ts';
import { cleanName, cleanText } from '../../../text/clean.ts';
import { formatBytes } from '../../../text/format.ts';
import { member, members } from '../../../text/json-spans.ts';
import { asAmount, asFields, asName, type Fields, parseFields } from '../../../text/wire.ts';

/** Where jobs are listed that name no queue, such as text that is not JSON. No real queue can have this id. */
export const noQueue = { id: '', name: '(no queue)' } as const;

const maxErrorLength = 2000;
const maxBacktraceBytes = 4 << 20;
const maxBacktraceLines = 1000;
const mailJobs = ['ActionMailer::DeliveryJob', 'ActionMailer::MailDeliveryJob'];

/** Sidekiq 8 writes milliseconds and earlier versions seconds. One job can hold both. */
function isMilliseconds(time: number): boolean {
  return time > 1e11;
}

export function asTime(value: unknown): number | null {
  const time = asAmount(value);
  return time === null || time > 1e14 ? null : isMilliseconds(time) ? time : time * 1000;
}

/** A job as it is stored. Times are on the clock of whoever wrote it. */
export class Payload {
  /** Null when the text is no JSON object. */
  readonly fields: Fields | null;

  constructor(readonly text: string) {
    this.fields = parseFields(text);
  }

  get id(): string {
    return asName(this.fields?.jid) ?? createHash('sha1').update(this.text).digest('hex').slice(0, 24);
  }

  /** The class as the application knows it, not ActiveJob's wrapper. */
  get name(): string {
    if (!this.fields) return '(not JSON)';
    const { display_class: chosen, wrapped, class: plain } = this.fields;
    const name =
      asName(chosen) ?? asName(wrapped) ?? asName(this.#activeJob?.job_class) ?? asName(plain) ?? '(no class)';
    const given = this.#activeJob?.arguments;
    const [mailer, method] = mailJobs.includes(name) && Array.isArray(given) ? given.slice(0, 2).map(asName) : [];
    return mailer && method ? `${mailer}#${method}` : name;
  }

  get error(): string | null {
    const message = this.fields?.error_message;
    const parts = [asName(this.fields?.error_class), typeof message === 'string' && cleanText(message, maxErrorLength)];
    return parts.filter(Boolean).join(': ') || null;
  }

  /** Failed runs so far. `retry_count` is 0 after the first. */
  get attempts(): number | null {
    const count = this.fields?.retry_count;
    if (typeof count === 'number') return count + 1;
    return this.fields && this.error === null ? 0 : null;
  }

  get enqueuedAt(): number | null {
    return asTime(this.fields?.enqueued_at) ?? asTime(this.fields?.created_at);
  }

  /** The text of the arguments, exactly as stored, and so not yet safe to print. */
  get arguments(): string | null {
    const { text, fields } = this;
    if (!fields) return text;
    let span = member(members(text), 'args');
    if (!span) return null;
    if (fields.encrypt) {
      const last = members(text, span.start).at(-1);
      return last ? `${text.slice(span.start, last.start)}(encrypted)]` : null;
    }
    const wrapper = this.#activeJob && members(text, span.start)[0];
    if (wrapper) span = member(members(text, wrapper.start), 'arguments') ?? span;
    return text.slice(span.start, span.end);
  }

  get backtrace(): string[] {
    const stored = this.fields?.error_backtrace;
    const lines = typeof stored === 'string' ? unpackBacktrace(stored) : stored;
    if (!Array.isArray(lines)) return [];
    const shown = lines
      .slice(0, maxBacktraceLines)
      .map((line) => (asName(line) === null ? '' : cleanName(String(line), maxErrorLength)));
    return lines.length > shown.length ? [...shown, `… [${lines.length - shown.length} more lines cut]`] : shown;
  }

  get facts(): Facts {
    const { retry, tags, created_at: createdAt, failed_at: failedAt } = this.fields ?? {};
    const date = (value: unknown): string | null => {
      const time = asTime(value);
      return time === null ? null : new Date(time).toISOString();
    };
    const facts = {
      Size: formatBytes(Buffer.byteLength(this.text)),
      Created: date(createdAt),
      'First failed': date(failedAt),
      Retries: typeof retry === 'boolean' ? (retry ? 'default' : 'none') : asName(retry),
      Tags: Array.isArray(tags) ? asName(tags.map(asName).join(', ')) : null,
      Wrapper: this.#activeJob && asName(this.fields?.class),
    };
    return Object.fromEntries(Object.entries(facts).filter((fact): fact is [string, string] => fact[1] !== null));
  }

  get #activeJob(): Fields | null {
    const args = this.fields?.args;
    const first = Array.isArray(args) ? asFields(args[0]) : null;
    return first && 'job_class' in first && 'arguments' in first ? first : null;
  }
}

/** Sidekiq stores base64 of zlib of a JSON array; Lumpik stores plain text. */
function unpackBacktrace(stored: string): unknown {
  try {
    return JSON.parse(inflateSync(Buffer.from(stored, 'base64'), { maxOutputLength: maxBacktraceBytes }).toString());
  } catch {
    return stored.split('\n');
  }
}

/** What is needed of every job in a sorted set. */
type Glance = { readonly jid: string | null; readonly queue: string; readonly failedAt: number | null };

/** Where a field's value begins: -1 if the name is not there, and NaN if it may be in the arguments. */
function valueAt(text: string, nameAndQuote: string): number {
  // A search that began with the opening quote would stop at every string.
  const at = text.indexOf(nameAndQuote);
  if (at < 0) return -1;
  const end = at + nameAndQuote.length;
  return text[at - 1] === '"' && text[end] === ':' && !text.includes(nameAndQuote, end) ? end + 1 : Number.NaN;
}

/** Null for anything but a string without escapes. */
function plainStringAt(text: string, at: number): string | null {
  const value = text[at] === '"' ? text.slice(at + 1, text.indexOf('"', at + 1)) : null;
  return value?.includes('\\') ? null : value;
}

/** Several times faster than parsing, which is left for payloads that are not laid out as Sidekiq writes them. */
export function glance(text: string): Glance {
  const jid = plainStringAt(text, valueAt(text, 'jid"'));
  const queue = plainStringAt(text, valueAt(text, 'queue"'));
  const [first, latest] = [valueAt(text, 'failed_at"'), valueAt(text, 'retried_at"')];
  // A job's own `retried_at` follows its `failed_at`.
  const at = latest === -1 ? first : latest > first ? latest : Number.NaN;
  const failedAt = at > 0 ? asTime(Number.parseFloat(text.slice(at, at + 24))) : null;
  if (jid !== null && queue !== null && (failedAt !== null || at === -1)) return { jid, queue, failedAt };
  const fields = parseFields(text) ?? {};
  return {
    jid: asName(fields.jid),
    queue: typeof fields.queue === 'string' ? fields.queue : noQueue.id,
    failedAt: asTime(fields.retried_at) ?? asTime(fields.failed_at),
  };
}

/** When a job that has failed first did so. Sidekiq adds the field behind the arguments. */
export function firstFailure(text: string): number | null {
  const key = '"failed_at":';
  const at = text.lastIndexOf(key) + key.length;
  return at < key.length ? null : asTime(Number.parseFloat(text.slice(at, at + 24)));
}

/**
 * The payload for a retry by hand, as Sidekiq's own page makes it: the retry is not counted against the
 * job, and its wait starts anew. Every other byte stays. `stored` must be a JSON object.
 */
export function forRetry(stored: Buffer, now: number): Buffer {
  // Latin-1 maps bytes to characters one to one, so even bytes that are not UTF-8 come back unchanged.
  let text = stored.toString('latin1');
  const replace = (key: string, change: (old: number) => string): void => {
    const span = member(members(text), key);
    const old = span ? Number(text.slice(span.start, span.end)) : Number.NaN;
    if (span && Number.isFinite(old)) text = text.slice(0, span.start) + change(old) + text.slice(span.end);
  };
  replace('retry_count', (count) => String(count - 1));
  replace('enqueued_at', (time) => stampLike(time, now));
  return Buffer.from(text, 'latin1');
}

/** Sidekiq 8 takes any integer for milliseconds, so seconds keep a decimal point. */
function stampLike(other: number, now: number): string {
  return isMilliseconds(other) ? String(Math.round(now)) : (now / 1000).toFixed(3);
}

/** The payload of a scheduled job that is to run now: its wait starts here. `stored` must be a JSON object. */
export function forPromotion(stored: Buffer, now: number): Buffer {
  const text = stored.toString('latin1');
  const spans = members(text);
  const [created, enqueued] = [member(spans, 'created_at'), member(spans, 'enqueued_at')];
  const stamp = stampLike(created ? Number(text.slice(created.start, created.end)) : 0, now);
  const end = text.lastIndexOf('}');
  const changed = enqueued
    ? text.slice(0, enqueued.start) + stamp + text.slice(enqueued.end)
    : `${text.slice(0, end)},"enqueued_at":${stamp}${text.slice(end)}`;
  return Buffer.from(changed, 'latin1');
}
