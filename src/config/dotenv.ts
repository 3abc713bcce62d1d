import { isIPv6 } from 'node:net';
import { parse } from 'dotenv';
import { unique } from '../collections.ts';
import { UsageError } from '../errors.ts';
import { cleanName } from '../text/clean.ts';
import { readTextFile } from '../text/json-file.ts';
import { defaultPorts } from '../transports/endpoints.ts';
import { redisSchemes } from '../transports/redis/url.ts';

type Variables = Readonly<Record<string, string | undefined>>;

/** A tcp:// or unix:// URL may lead to anything. */
const isRedisScheme = (scheme: string): boolean =>
  redisSchemes.includes(scheme) && /redis|valkey|sentinel/.test(scheme);

/** Laravel and many Node apps give the parts apart. Laravel writes a missing one as "null". */
function fromParts(variables: Variables): string[] {
  const part = (name: string): string => (variables[`REDIS_${name}`] ?? '').replace(/^\(?null\)?$/i, '');
  const [, scheme = part('SCHEME') || 'redis', host] = /^(?:(\w+):\/\/)?(.+)/.exec(part('HOST')) ?? [];
  if (host === undefined) return [];
  const login = part('PASSWORD') && `${encodeURIComponent(part('USERNAME'))}:${encodeURIComponent(part('PASSWORD'))}@`;
  if (host.startsWith('/')) return [`redis://${login}${host}?db=${part('DB') || 0}`];
  const port = /^[^:]+:\d+$/.test(host) ? '' : `:${part('PORT') || defaultPorts.redis}`;
  return [`${scheme}://${login}${isIPv6(host) ? `[${host}]` : host}${port}/${part('DB') || 0}`];
}

/** The Redis servers that the text of an application's `.env` file names. A cache holds no jobs, and is left out. */
export function redisUrlsIn(text: string): string[] {
  const written = parse(text);
  const expand = (value: string): string =>
    value.replace(/\$\{(\w+)\}/g, (whole, name: string) => written[name] ?? process.env[name] ?? whole);
  const variables = Object.fromEntries(Object.entries(written).map(([name, value]) => [name, expand(value)]));
  const urls = Object.entries(variables).flatMap(([name, value]) =>
    isRedisScheme(/^([\w+-]+):\/\//.exec(value)?.[1] ?? '') && !/CACHE|SESSION|RESULT|_HOST$/i.test(name) ? value : [],
  );
  return urls.length > 0 ? unique(urls) : fromParts(variables);
}

/** For --dotenv. */
export async function readDotenv(file: string): Promise<string[]> {
  const urls = redisUrlsIn(await readTextFile(file));
  if (urls.length === 0) throw new UsageError(`${cleanName(file)} has no Redis URL and no REDIS_HOST`);
  return urls;
}
