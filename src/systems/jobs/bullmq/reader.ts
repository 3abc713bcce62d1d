import { lazyReader } from '../../redis/lazy-reader.ts';
import type { CreateReader } from '../../redis/reader.ts';
import { defaultPrefix, metaPatterns } from './keys.ts';

export const createReader: CreateReader = (link) =>
  lazyReader(link, {
    signs: metaPatterns(link.prefix),
    before: {
      patterns: [],
      keysOf: (prefix, queue) => [`${(prefix ?? defaultPrefix).replace(/:?$/, ':')}${queue}:meta`],
      poll: async () => [],
    },
    load: async () => new (await import('./installation.ts')).Installation(link),
  });
