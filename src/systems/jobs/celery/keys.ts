/* The names that Celery's messaging library, kombu, uses in Redis. Each begins with the `global_keyprefix`. */

const bindingMark = '_kombu.binding.';

export const systemIdStart = 'celery:';
export const bindingPattern = `*${bindingMark}*`;

/** The set that says which queues an exchange feeds. */
export function bindingKey(prefix: string, exchange: string): string {
  return prefix + bindingMark + exchange;
}

export function parseBindingKey(key: string): { readonly prefix: string; readonly exchange: string } | null {
  const at = key.indexOf(bindingMark);
  return at < 0 ? null : { prefix: key.slice(0, at), exchange: key.slice(at + bindingMark.length) };
}

/** The channel of an exchange that reaches every listener. */
export function channelOf(prefix: string, db: number, exchange: string): string {
  return `${prefix}/${db}.${exchange}`;
}

/** A queue's lists, in the order in which workers take from them. `priority_steps` decides which are in use. */
export function listsOf(prefix: string, queue: string, separator: string): string[] {
  return Array.from({ length: 10 }, (_, priority) => prefix + (priority ? queue + separator + priority : queue));
}
