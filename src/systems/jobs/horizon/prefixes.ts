import type { RedisLink } from '../../redis/reader.ts';

/*
 * Horizon keeps its keys under one prefix and Laravel its queues under another, and neither records the other's.
 * By default both are made from the application's name: `my_shop_horizon:`, with `my_shop_database_` or, from
 * Laravel 12 on, `my-shop-database-`.
 */

/** The first two vanish when Horizon stops. */
export const keyPatterns = ['*masters', '*supervisors', '*measured_queues', '*failed_jobs', '*recent_jobs'];

/** What applications have whose name is not in the queues' prefix. */
export const stockQueuePrefixes = ['laravel_database_', 'laravel-database-', ''];

/** The prefix of a key that matches one of `keyPatterns`. */
export function prefixOf(key: string): string {
  return key.replace(/(?:masters|supervisors|measured_queues|(?:recent_)?failed_jobs|recent_jobs)$/, '');
}

/** The prefixes that the same application's queues have by default. */
export function queuePrefixesFor(horizonPrefix: string): string[] {
  const app = /^\{?(.+)_horizon\}?:\}?$/.exec(horizonPrefix)?.[1];
  return app === undefined ? [] : [`${app}_database_`, `${app.replaceAll('_', '-')}-database-`];
}

/** The prefix that the same application's Horizon has by default. */
export function horizonPrefixFor(queuePrefix: string): string | null {
  const app = /^(.+)[_-]database[_-]$/.exec(queuePrefix)?.[1];
  return app === undefined ? null : `${app.replaceAll('-', '_')}_horizon:`;
}

/** The prefixes that a URL allows Horizon to have. Null where it may have any. */
export function namedPrefixes({ prefix, horizonPrefix }: RedisLink): string[] | null {
  if (horizonPrefix !== null) return [horizonPrefix];
  return prefix === null ? null : [prefix, `${prefix}:`, horizonPrefixFor(prefix) ?? prefix];
}
