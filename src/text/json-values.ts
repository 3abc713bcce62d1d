import { asFields } from './wire.ts';

/** Readers for nested JSON from the wire. */

/** What lies at a path of keys. */
export function valueAt(value: unknown, ...keys: string[]): unknown {
  return keys.reduce((inner, key) => asFields(inner)?.[key], value);
}

/** Empty for anything but a list. */
export function asList(value: unknown): readonly unknown[] {
  return Array.isArray(value) ? value : [];
}

/** An RFC 3339 time, in milliseconds. Go writes the year 1 for none. */
export function asDate(value: unknown): number | null {
  const time = typeof value === 'string' ? Date.parse(value) : 0;
  return time > 0 ? time : null;
}
