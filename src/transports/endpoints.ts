/** By scheme, for a URL that names no port. */
export const defaultPorts = {
  mqtt: 1883,
  mqtts: 8883,
  ws: 80,
  wss: 443,
  redis: 6379,
  sentinel: 26_379,
  beanstalk: 11_300,
  supervisor: 9001,
  nats: 4222,
} as const;

/** Undefined for a scheme that is none of ours. */
export function defaultPortOf(scheme: string): number | undefined {
  if (scheme.endsWith('+sentinel')) return defaultPorts.sentinel;
  return defaultPorts[(scheme.startsWith('redis') ? 'redis' : scheme) as keyof typeof defaultPorts];
}

/** As a URL spells it: an IPv6 address in brackets. */
export function urlHost(host: string): string {
  return host.includes(':') ? `[${host}]` : host;
}
