/** A queue's ready jobs are the list `<prefix>queues:<name>`, and its other keys add a suffix to that. */
export type QueueKeys = { readonly prefix: string; readonly name: string; readonly list: string };

export const keyPattern = '*queues:*';

export function parseKey(key: string): QueueKeys | null {
  const [, prefix, name] = /^(.*?)queues:(.+?)(?::(?:delayed|reserved|notify))?$/s.exec(key) ?? [];
  return prefix === undefined || name === undefined ? null : { prefix, name, list: `${prefix}queues:${name}` };
}

/** Other systems are not known to end a key so. */
export function isTypicalKey(key: string): boolean {
  return key.endsWith(':notify') || key.endsWith(':reserved');
}
