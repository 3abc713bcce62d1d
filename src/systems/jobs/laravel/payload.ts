import type { Facts } from '../../../model/observation.ts';
import { asAmount, asFields, asName, type Fields, parseFields } from '../../../text/wire.ts';

/** What may be shown of a Laravel job. Its arguments are a serialised PHP object, often with secrets, and stay out. */
type LaravelPayload = {
  /** The job's class. */
  readonly name: string;
  readonly uuid: string | null;
  /** Kept in the payload on Redis only. */
  readonly attempts: number | null;
  /** Milliseconds since 1970 on the application's clock. Laravel writes it from 12.11 on. */
  readonly createdAt: number | null;
  /** How long after `createdAt` it was to be ready. */
  readonly delayMs: number;
  readonly facts: Facts;
};

/** What a detail view says in place of the arguments. */
export const hiddenArguments = '(not shown: Laravel stores arguments as a serialised PHP object that may hold secrets)';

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

/** Takes a whole payload or its first kilobytes. Gives null for anything that Laravel did not write. */
export function parsePayload(text: string): LaravelPayload | null {
  const fields = parseFields(text) ?? parseHead(text);
  if (!fields || typeof fields.job !== 'string' || !('displayName' in fields)) return null;
  const name = asName(fields.displayName) ?? asName(asFields(fields.data)?.commandName) ?? asName(fields.job);
  if (name === null) return null;
  const createdSec = asAmount(fields.createdAt);
  const facts = Object.entries(shownFields).flatMap(([field, label]) => {
    const value = asName(fields[field]);
    return value === null ? [] : [[label, value]];
  });
  return {
    name,
    uuid: asName(fields.uuid),
    attempts: asAmount(fields.attempts),
    createdAt: createdSec === null ? null : createdSec * 1000,
    delayMs: (asAmount(fields.delay) ?? 0) * 1000,
    facts: Object.fromEntries(facts),
  };
}
