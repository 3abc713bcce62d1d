import { UsageError } from '../errors.ts';
import type { OpenSource, Source, SourceOptions } from '../model/source.ts';
import { suggestion } from '../text/suggest.ts';
import { parseAddress } from '../transports/address.ts';

type Adapter = { readonly schemes: readonly string[]; readonly load: () => Promise<{ open: OpenSource }> };

/** Adapters load on first use, so a command pays only for the client library it needs. */
const adapters: readonly Adapter[] = [
  { schemes: ['mqtt', 'mqtts', 'ws', 'wss'], load: () => import('./jobs/beekeeper/source.ts') },
  {
    schemes: ['redis', 'rediss', 'redis+sentinel', 'redis+cluster', 'rediss+sentinel', 'rediss+cluster'],
    load: () => import('./redis/source.ts'),
  },
  { schemes: ['beanstalk'], load: () => import('./jobs/beanstalk/source.ts') },
  { schemes: ['supervisor'], load: () => import('./keepers/supervisord/source.ts') },
  { schemes: ['nats'], load: () => import('./jobs/hemera/source.ts') },
];

const schemes: readonly string[] = adapters.flatMap((adapter) => adapter.schemes);

export async function openSource(url: string, options: SourceOptions): Promise<Source> {
  const address = parseAddress(url);
  const adapter = adapters.find((candidate) => candidate.schemes.includes(address.scheme));
  if (!adapter) {
    const hint = suggestion(address.scheme, schemes) || `; known: ${schemes.join(', ')}`;
    throw new UsageError(`unknown source type "${address.scheme}"${hint}`);
  }
  return (await adapter.load()).open(address, options);
}
