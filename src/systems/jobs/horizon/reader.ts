import { lazyReader } from '../../redis/lazy-reader.ts';
import type { CreateReader, RedisLink } from '../../redis/reader.ts';
import type { QueueReader } from './laravel-queues.ts';
import { keyPatterns, namedPrefixes } from './prefixes.ts';

/** Adds Horizon to the reader of Laravel's queues. */
export function withHorizon(createLaravel: (link: RedisLink) => QueueReader): CreateReader {
  return (link) => {
    const laravel = createLaravel(link);
    return lazyReader(link, {
      signs: namedPrefixes(link) ? null : keyPatterns,
      before: laravel,
      load: async () => new (await import('./installations.ts')).Installations(link, laravel),
    });
  };
}
