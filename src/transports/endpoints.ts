/** By scheme, for a URL that names no port. */
export const defaultPorts = {
  redis: 6379,
  sentinel: 26_379,
  beanstalk: 11_300,
  supervisor: 9001,
  nats: 4222,
} as const;

/** As a URL spells it: an IPv6 address in brackets. */
export function urlHost(host: string): string {
  return host.includes(':') ? `[${host}]` : host;
}
