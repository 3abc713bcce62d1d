import type { Facts } from '../../model/observation.ts';
import { plural } from '../../text/format.ts';
import { member, members } from '../../text/json-spans.ts';
import { asAmount, asFields, asName, type Fields, parseFields } from '../../text/wire.ts';
import { serializedToJson } from './serialized.ts';

type LaravelPayload = {
  /** The job's class. */
  readonly name: string;
  readonly uuid: string | null;
  /** Kept in the payload on Redis only. */
  readonly attempts: number | null;
  /** Milliseconds since 1970 on the application's clock. Laravel writes it from 12.11 on, and Horizon always. */
  readonly createdAt: number | null;
  /** How long after `createdAt` it was to be ready. */
  readonly delayMs: number;
  /** The job's own limit, which overrides its worker's. */
  readonly timeoutSec: number | null;
  /** The job itself asks for a further attempt after a failure. */
  readonly mayRetry: boolean;
  readonly facts: Facts;
};

const shownFields = {
  uuid: 'UUID',
  maxTries: 'Max tries',
  maxExceptions: 'Max exceptions',
  backoff: 'Backoff (s)',
  timeout: 'Timeout (s)',
};

/** Laravel writes `data` after the fields that name the job, so the start of a large payload is enough. */
function parseHead(text: string): Fields | null {
  const end = text.indexOf(',"data":');
  return end < 0 ? null : parseFields(`${text.slice(0, end)}}`);
}

/** With a serializer set, phpredis wraps the payload of a delayed job: as PHP or igbinary does, or as a JSON string. */
function unwrap(stored: string): string {
  if (stored.startsWith('{')) return stored;
  const inner = stored.startsWith('"') ? parseFields(`{"text":${stored}}`)?.text : null;
  if (typeof inner === 'string') return inner;
  const start = stored.slice(0, 32).indexOf('{"');
  return start < 0 ? stored : stored.slice(start, stored.lastIndexOf('}') + 1 || undefined);
}

/** Takes a whole payload or its first kilobytes. Gives null for anything that Laravel did not write. */
export function parsePayload(stored: string): LaravelPayload | null {
  const text = unwrap(stored);
  const fields = parseFields(text) ?? parseHead(text);
  if (!fields || typeof fields.job !== 'string' || !('displayName' in fields)) return null;
  const name = asName(fields.displayName) ?? asName(asFields(fields.data)?.commandName) ?? asName(fields.job);
  if (name === null) return null;
  const createdSec = asAmount(fields.pushedAt) ?? asAmount(fields.createdAt);
  const facts = Object.entries(shownFields).flatMap(([field, label]) => {
    const value = asName(fields[field]);
    return value === null ? [] : [[label, value]];
  });
  return {
    name,
    uuid: asName(fields.uuid),
    attempts: asAmount(fields.attempts),
    createdAt: createdSec === null ? null : Math.round(createdSec * 1000),
    delayMs: (asAmount(fields.delay) ?? 0) * 1000,
    timeoutSec: asAmount(fields.timeout),
    mayRetry: (asAmount(fields.maxTries) ?? 1) !== 1 || Boolean(fields.retryUntil),
    facts: Object.fromEntries(facts),
  };
}

/** What the Queueable trait adds to every job. It is left out while it is empty. */
const isUnusedSetting =
  /^"(?:job|connection|queue|delay|afterCommit|middleware|chain\w*|batchId|messageGroup|deduplicator)":(?:null|\[\])$/;

/** The arguments in a whole payload, as JSON. Secrets are still in them. */
export function parseArguments(stored: string): string | null {
  const text = unwrap(stored);
  const fields = parseFields(text);
  const command = asFields(fields?.data)?.command;
  if (typeof command !== 'string') {
    const span = fields && member(members(text), 'data');
    return span ? text.slice(span.start, span.end) : null;
  }
  if (!command.startsWith('O:')) return '(encrypted)';
  return serializedToJson(command, (property) => !isUnusedSetting.test(property)) ?? '(cannot be read)';
}

/** What is not JSON may be a damaged payload, in which secrets cannot be told from the rest. */
export function describeArguments(text: string): string {
  return parseArguments(text) ?? (parseFields(text) ? text : '(cannot be read)');
}

/** What else would be harmed by deleting these jobs: only the application's own PHP code can release them. */
export function harmOfDeleting(payloads: readonly string[]): string | undefined {
  const count = (mark: RegExp): number => payloads.filter((text) => mark.test(text)).length;
  const locked = count(/laravel_unique_job_key|"unique(?:For|Id)\\"/);
  const batched = count(/"batchId\\";s:/);
  const harms = [
    locked > 0 && `the unique lock of ${plural(locked, 'job')} would stay, and new jobs like them would be dropped`,
    batched > 0 && `the batch of ${plural(batched, 'job')} would never finish`,
  ];
  return harms.filter(Boolean).join('; ') || undefined;
}
