/** A queue's ready jobs are the list `<prefix>queues:<name>`, and its other keys add a suffix to that. */
export type QueueKeys = { readonly prefix: string; readonly name: string; readonly list: string };

/** The first is Laravel's alone, so that look-alikes of the second cannot crowd it out. */
export const keyPatterns = ['*queues:*:notify', '*queues:*'];

export function parseKey(key: string): QueueKeys | null {
  const [, prefix, name] = /^(.*?)queues:(.+?)(?::(?:delayed|reserved|notify))?$/s.exec(key) ?? [];
  return prefix === undefined || name === undefined ? null : { prefix, name, list: `${prefix}queues:${name}` };
}
