import type { RedisLink, RedisReader } from './reader.ts';

export type LazySystem = {
  /** The system has a key of one of these patterns. Null where no search can tell. */
  readonly signs: readonly string[] | null;
  /** Stands in until the system's own reader is loaded. */
  readonly before: RedisReader;
  readonly load: () => Promise<Omit<RedisReader, 'patterns'>>;
};

/** A command that only looks once need not load the code of a system of which the search has found no key. */
export function lazyReader(link: RedisLink, { signs, before, load }: LazySystem): RedisReader {
  let loaded: Awaited<ReturnType<typeof load>> | undefined;
  let loading: ReturnType<typeof load> | undefined;
  // A write may need a system that has no key left, as a restore does.
  const isAbsent = (): boolean =>
    link.once && !link.changes && link.hasAllKeys() && signs?.every((sign) => link.keys(sign).length === 0) === true;
  return {
    patterns: [...before.patterns, ...(signs ?? [])],
    keysOf: before.keysOf?.bind(before),
    get pending() {
      return (loaded ?? before).pending;
    },
    async poll() {
      if (!loaded && isAbsent()) return before.poll();
      loading ??= load();
      loaded ??= await loading;
      return loaded.poll();
    },
    controls: (systemId) => (loaded ?? before).controls?.(systemId),
    readLogs: async (request) => (loaded ?? before).readLogs?.(request) ?? [],
    close: () => (loaded ?? before).close?.(),
  };
}
