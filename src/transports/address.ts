import { existsSync, realpathSync } from 'node:fs';
import { hostname } from 'node:os';
import { normalize } from 'node:path';
import { UsageError } from '../errors.ts';
import type { Endpoint, SourceAddress } from '../model/address.ts';
import { cleanName } from '../text/clean.ts';
import { suggestion } from '../text/suggest.ts';

const anonymous = { username: null, password: null, endpoints: [] } as const;

/** A "%" that starts no escape stands for itself. */
function decode(text: string): string {
  return text.replace(/(?:%[\da-f]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());
}

function parseEndpoint(text: string, scheme: string): Endpoint {
  const [, bracketed, plain, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i.exec(text) ?? [];
  const host = bracketed ?? plain;
  // The text is not echoed: with a missing "@" it would be the password.
  if (!host || (port && (Number(port) < 1 || Number(port) > 65_535))) {
    throw new UsageError(`bad host or port in the ${scheme}:// URL; write it as ${scheme}://user:password@host:port`);
  }
  return { host, port: port ? Number(port) : null };
}

/** A file's path and a Kubernetes context have no host and no login, and may hold "@", ":" and "?". */
function parsePathAddress(scheme: string, text: string): SourceAddress {
  const [, path = '', query] = /^(.*?)(?:\?(\w+=.*))?$/s.exec(text) ?? [];
  const params = new URLSearchParams(query);
  return { ...anonymous, scheme, path: decode(path), params, label: cleanName(`${scheme}://${path}`) };
}

export function parseAddress(typed: string): SourceAddress {
  // Celery repeats the scheme before each of its sentinels.
  const url = typed.trim().replace(/;sentinel:\/\/(?:[^;]*@)?/g, ',');
  if (/^-(?:\?|$)/.test(url))
    return { ...anonymous, scheme: 'stdin', path: '', params: new URLSearchParams(url.slice(1)), label: '-' };
  if (/^file:\/\//i.test(url)) return parsePathAddress('file', url.replace(/^file:\/\/(?:localhost(?=\/))?/i, ''));
  const [, pathScheme, rest = ''] = /^(kubernetes|recording):\/\/(.*)$/is.exec(url) ?? [];
  if (pathScheme) return parsePathAddress(pathScheme.toLowerCase(), rest);
  // Credentials run to the last "@" ahead of the query, so they may hold "/", "#" and "@" unescaped.
  // A parameter that was added with "&" where "?" belongs is taken as one, since it may be a password.
  const match = /^([a-z][a-z\d+-]*):\/\/(?:(?!\/)((?:(?!\?\w+=).)*)@)?([^/?&]*)([^?&]*)(?:[?&](.*))?$/is.exec(url);
  if (!match) {
    const shown = /^[\w.-]+(:\d+)?$/.test(url) ? `"${url}"` : 'that';
    throw new UsageError(`${shown} is not a source URL; write one like redis://host:6379 or mqtt://host:1883`);
  }
  const [, typedScheme = '', credentials, hosts = '', path = '', query] = match;
  const scheme = typedScheme.toLowerCase();
  // Read either way, part of a password might be shown, or sent to the wrong host.
  const hasAuthority = credentials !== undefined || hosts !== '';
  if (hasAuthority && query?.replace(/(?:^|&)(?:ssh|kubernetes)=[^&]*/g, '').includes('@')) {
    throw new UsageError(
      `the ${scheme}:// URL is ambiguous; write "?" in a password as %3F, and "@" in a parameter as %40`,
    );
  }
  const [, username, password] = /^([^:]*)(?::(.*))?$/s.exec(credentials ?? '') ?? [];
  return {
    scheme,
    username: username ? decode(username) : null,
    password: password ? decode(password) : null,
    endpoints: hosts === '' ? [] : hosts.split(',').map((host) => parseEndpoint(host, scheme)),
    path: decode(path),
    params: new URLSearchParams(query),
    label: cleanName(`${scheme}://${hosts}${path === '/' ? '' : path}`),
  };
}

/** The names that this machine goes by are one, and so are the paths of one socket. */
function placesOf({ endpoints, path }: SourceAddress): string[] {
  if (endpoints.length === 0) return [existsSync(path) ? realpathSync(path) : normalize(path)];
  return endpoints.map(({ host, port }) => `${canonicalHost(host)}:${port}`);
}

export function isLoopback(host: string): boolean {
  return /^(?:localhost\.?|127(?:\.\d+){3}|::1?|0\.0\.0\.0)$/i.test(host);
}

export function canonicalHost(host: string): string {
  const name = host.toLowerCase().replace(/\.$/, '');
  return /^(?:127\.0\.0\.1|::1?|0\.0\.0\.0)$/.test(name) || name === hostname().toLowerCase() ? 'localhost' : name;
}

export function sharesEndpoint(first: SourceAddress, second: SourceAddress): boolean {
  const known = placesOf(first);
  return placesOf(second).some((place) => known.includes(place));
}

/** A mistyped parameter would silently show the wrong fleet. */
export function checkParams(address: SourceAddress, known: readonly string[]): void {
  for (const name of address.params.keys()) {
    if (known.includes(name)) continue;
    const hint = suggestion(name, known) || `; it takes ${known.join(', ') || 'none'}`;
    throw new UsageError(`${address.label}: unknown parameter "${cleanName(name)}"${hint}`);
  }
}
