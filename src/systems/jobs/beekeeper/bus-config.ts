import { UsageError } from '../../../errors.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatList } from '../../../text/format.ts';
import { urlHost } from '../../../transports/endpoints.ts';
import { mqttPorts } from '../../../transports/mqtt/ports.ts';
import { findConfigFile } from './config-files.ts';
import type { BusConfig } from './config-schema.ts';

function roleOf(bus: BusConfig): string {
  return bus.bus_role ?? bus.bus_id;
}

function urlOf(bus: BusConfig): string {
  const scheme = bus.tls ? 'mqtts' : 'mqtt';
  const port = bus.port ?? mqttPorts[scheme];
  const hosts = [bus.host].flat().map((host) => `${urlHost(host)}:${port}`);
  const login = [bus.username, bus.password].map((part) => encodeURIComponent(part ?? '')).join(':');
  const params = new URLSearchParams({ bus: bus.bus_id, role: roleOf(bus) });
  if (bus.auth_salt) params.set('salt', bus.auth_salt);
  return `${scheme}://${bus.username ? `${login}@` : ''}${hosts.join(',')}?${params}`;
}

/** One source URL for the default bus of bus.config.json and each other bus of its group. None without that file. */
export async function findBusSources(): Promise<{ urls: readonly string[]; file: string } | null> {
  const file = findConfigFile('bus.config.json');
  if (!file) return null;
  const buses = await (await import('./config-schema.ts')).readBuses(file);
  const chosen = buses.length === 1 ? buses[0] : buses.find((bus) => bus.default);
  if (!chosen) {
    const ids = formatList(buses.map((bus) => bus.bus_id));
    throw new UsageError(`${cleanName(file)}: ${ids ? `mark one bus (${ids}) with "default": 1` : 'it names no bus'}`);
  }
  return {
    urls: [chosen, ...buses.filter((bus) => bus !== chosen && roleOf(bus) === roleOf(chosen))].map(urlOf),
    file,
  };
}
