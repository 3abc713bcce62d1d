import { cleanName } from './clean.ts';

/** Readers for values from the wire. Each gives null for what is missing or of the wrong type. */

export type Fields = Readonly<Record<string, unknown>>;

export function asFields(value: unknown): Fields | null {
  return typeof value === 'object' && value !== null && !Array.isArray(value) ? (value as Fields) : null;
}

/** A value of two characters can take 60 bytes once parsed, so a limit on size alone does not bound memory. */
const maxValues = 2_000_000;

/** Each level of nesting counts as a value too. */
export function hasTooManyValues(json: string, limit: number = maxValues): boolean {
  if (json.length <= limit) return false;
  let values = 0;
  for (let at = 0, inText = false; at < json.length && values <= limit; at++) {
    const sign = json[at];
    if (sign === '\\') at++;
    else if (sign === '"') inText = !inText;
    else if (!inText && (sign === ',' || sign === '[' || sign === '{')) values++;
  }
  return values > limit;
}

/** Any JSON value. It may be nested to any depth, so nothing may walk it recursively, as `String` does. */
export function parseJson(json: string): unknown {
  if (hasTooManyValues(json)) return null;
  try {
    return JSON.parse(json);
  } catch {
    return null;
  }
}

/** A JSON object, read as by `parseJson`. */
export function parseFields(json: string): Fields | null {
  return asFields(parseJson(json));
}

/** A number from zero to 2^53, also when it comes as a string. */
export function asAmount(value: unknown): number | null {
  const amount = typeof value === 'string' && value.trim() !== '' ? Number(value) : value;
  return typeof amount === 'number' && amount >= 0 && amount <= Number.MAX_SAFE_INTEGER ? amount : null;
}

/** A name that is safe to print. */
export function asName(value: unknown): string | null {
  return (typeof value === 'string' && value !== '') || typeof value === 'number' ? cleanName(String(value)) : null;
}

/** Not cleaned. Anything but a string is empty. */
export function asText(value: unknown): string {
  return typeof value === 'string' ? value : '';
}
