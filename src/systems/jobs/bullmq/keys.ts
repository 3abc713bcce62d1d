import { escapeGlob } from '../../redis/glob.ts';

export const defaultPrefix = 'bull';

/** Where one queue lives: its keys are `<prefix>:<name>:<part>`. */
export type QueueKeys = {
  readonly prefix: string;
  readonly name: string;
  /** The name in base64. */
  readonly encodedName: string;
  /** Prefix and name, each with its colon. A job's hash is this and its id. */
  readonly base: string;
};

export function queueKeys(prefix: string, name: string): QueueKeys {
  return { prefix, name, encodedName: Buffer.from(name).toString('base64'), base: `${prefix}:${name}:` };
}

/** The default prefix has a pattern of its own, so that cache keys that end in :meta cannot crowd it out. */
export function metaPatterns(prefix: string | null): string[] {
  return prefix === null ? [`${defaultPrefix}:*:meta`, '*:meta'] : [`${escapeGlob(prefix.replace(/:$/, ''))}:*:meta`];
}

/** A prefix may hold colons and a queue's name may not. */
export function parseMetaKey(key: string): QueueKeys | null {
  const parts = key.split(':');
  const [name, last] = parts.splice(-2);
  return name && last === 'meta' && parts.length > 0 ? queueKeys(parts.join(':'), name) : null;
}

/** BullMQ 4 woke workers with an entry like this at the end of a list. It is no job. */
export function isMarker(id: string): boolean {
  return id.startsWith('0:');
}
