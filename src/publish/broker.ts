import { unique } from '../collections.ts';
import { UsageError } from '../errors.ts';
import { parseAddress } from '../transports/address.ts';
import { redisSchemes } from '../transports/redis/url.ts';
import type { BrokerOptions, ConnectOutlet, OpenOutlet } from './outlet.ts';

export type Broker = {
  /** Holds no password. */
  readonly name: string;
  readonly secrets: readonly string[];
  readonly connect: ConnectOutlet;
};

/** Hiding a shorter password would garble ordinary words, and so give it away. */
const shortestSecret = 4;

/** As typed, in a URL and in a JSON line, where PHP also escapes a slash. */
function spellings(secret: string): string[] {
  const inJson = JSON.stringify(secret).slice(1, -1);
  return [secret, encodeURIComponent(secret), inJson, inJson.replaceAll('/', '\\/')];
}

function loadOutlet(scheme: string): Promise<{ open: OpenOutlet }> {
  if (redisSchemes.includes(scheme)) return import('./redis-outlet.ts');
  if (/^(mqtts?|wss?)$/.test(scheme)) return import('./mqtt-outlet.ts');
  throw new UsageError(`a pool publishes to Redis or MQTT (redis://host, mqtt://host), not to ${scheme}://`);
}

/** Checks the URL and loads its client library. It does not connect yet. */
export async function openBroker(url: string, options: BrokerOptions): Promise<Broker> {
  const address = parseAddress(url);
  const { password, params } = address;
  const inParams = [...params].flatMap(([name, value]) => (/password|auth|salt/i.test(name) ? value : []));
  const secrets = [password, ...inParams].flatMap((secret) =>
    secret && secret.length >= shortestSecret ? spellings(secret) : [],
  );
  const connect = (await loadOutlet(address.scheme)).open(address, options);
  return { name: address.label, secrets: unique(secrets), connect };
}
