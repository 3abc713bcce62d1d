import { UsageError } from '../../../errors.ts';
import type { SourceAddress } from '../../../model/address.ts';
import { cleanName } from '../../../text/clean.ts';
import { checkParams } from '../../../transports/address.ts';
import { defaultPorts, urlHost } from '../../../transports/endpoints.ts';

export type Server = { readonly host: string; readonly port: number };

export type Settings = {
  readonly servers: readonly Server[];
  /** One for each server whose connections are counted. */
  readonly monitors: readonly URL[];
  readonly listen: boolean;
  /** Names that the controlplane plugin was given, where they are not topics. */
  readonly controlNames: readonly string[];
};

export function hostAndPort({ host, port }: { readonly host: string; readonly port: number | string }): string {
  return `${urlHost(host)}:${port}`;
}

function listParam({ params }: SourceAddress, name: string): string[] {
  return params.getAll(name).flatMap((list) => list.split(',').map((item) => item.trim()));
}

/** A bare port stands for that port on every server of the URL. */
function monitorUrls(address: SourceAddress, servers: readonly Server[]): URL[] {
  const given = listParam(address, 'monitor');
  const urls = (given.length > 0 ? given : ['8222'])
    .flatMap((text) => (/^\d+$/.test(text) ? servers.map(({ host }) => hostAndPort({ host, port: text })) : text))
    .map((text) => (text.includes('://') ? text : `http://${text}`));
  if (!urls.every((url) => /^https?:/i.test(url) && URL.canParse(url))) {
    throw new UsageError(`${address.label}: write monitor= as a port, as host:port or as an http(s):// URL`);
  }
  return urls.map((url) => new URL(url));
}

function isListening({ params, label }: SourceAddress): boolean {
  const value = params.get('listen')?.toLowerCase() ?? 'no';
  if (['', '1', 'true', 'yes', 'on'].includes(value)) return true;
  if (['0', 'false', 'no', 'off'].includes(value)) return false;
  throw new UsageError(`${label}: listen= takes 1 or 0, not "${cleanName(value)}"`);
}

export function readSettings(address: SourceAddress): Settings {
  checkParams(address, ['monitor', 'listen', 'controlplane']);
  if (address.endpoints.length === 0 || address.path.length > 1) {
    throw new UsageError(`${address.label}: name a server and no path, as in nats://host:4222?monitor=8222`);
  }
  const servers = address.endpoints.map(({ host, port }) => ({ host, port: port ?? defaultPorts.nats }));
  return {
    servers,
    monitors: monitorUrls(address, servers),
    listen: isListening(address),
    controlNames: listParam(address, 'controlplane').filter((name) => name !== ''),
  };
}
