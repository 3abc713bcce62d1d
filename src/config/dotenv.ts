import { isIPv6 } from 'node:net';
import { parse } from 'dotenv';
import { unique } from '../collections.ts';
import { UsageError } from '../errors.ts';
import { cleanName } from '../text/clean.ts';
import { readTextFile } from '../text/json-file.ts';
import { defaultPorts } from '../transports/endpoints.ts';
import { redisSchemes } from '../transports/redis/url.ts';

type Variables = Readonly<Record<string, string | undefined>>;

/** A longer value is a key or a certificate, and no part of a URL. */
const longestValue = 2048;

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
  // The parser's time grows with the square of a run of blank lines.
  const lines = text.split(/[\n\r\u2028\u2029]/).filter((line) => line.trim() !== '');
  const written = new Map(Object.entries(parse(lines.join('\n'))).filter(([, value]) => value.length <= longestValue));
  const variables: Record<string, string> = {};
  for (const [name, value] of written) {
    const full = value.replace(
      /\$\{(\w+)\}/g,
      (whole, other: string) => written.get(other) ?? process.env[other] ?? whole,
    );
    if (full.length <= longestValue) variables[name] = full;
  }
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
