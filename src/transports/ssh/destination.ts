import { unique } from '../../collections.ts';
import { UsageError } from '../../errors.ts';
import type { SourceAddress } from '../../model/address.ts';
import { cleanName } from '../../text/clean.ts';
import { canonicalHost, isLoopback } from '../address.ts';

/** No part begins like an option, or holds what a shell reads: ssh puts the user and host into its ProxyCommand. */
const form =
  /^(?:ssh:\/\/)?(?:(\w[\w.+@-]*)@)?(\w[\w.+-]*|\[[\da-f:.]+\]|[\da-f]*:[\da-f]*:[\da-f:.]*)(?::(\d{1,5}))?$/i;

export type Destination = {
  /** As the user wrote it. */
  readonly name: string;
  /** Its host, or its alias in the ssh config. */
  readonly host: string;
  /** For ssh's command line. */
  readonly words: readonly string[];
};

/** Takes `[user@]host[:port]`. Throws a UsageError for anything else. */
export function parseDestination(name: string): Destination {
  const [, user, written, port] = form.exec(name) ?? [];
  if (!written) {
    const shown = /:.*@/s.test(name) ? 'that' : `"${cleanName(name)}"`;
    throw new UsageError(`${shown} is not an SSH destination; write one like app-1, deploy@app-1 or app-1:2222`);
  }
  const host = written.replace(/^\[|\]$/g, '');
  return { name, host, words: [...(port ? ['-p', port] : []), '--', user ? `${user}@${host}` : host] };
}

export function isAlwaysLocal(scheme: string): boolean {
  return scheme === 'stdin' || scheme === 'recording';
}

/** Whether it leads to one server from every machine. Loopback and a path lead to each machine's own. */
export function isSharedServer({ endpoints }: SourceAddress): boolean {
  return endpoints.length > 0 && !endpoints.some(({ host }) => isLoopback(host));
}

/** Parts an address into what the adapter sees, and the hosts that it is seen from. */
export function splitDestinations(address: SourceAddress): { address: SourceAddress; ssh: Destination[] } {
  const names = unique(address.params.getAll('ssh'));
  if (names.length === 0) return { address, ssh: [] };
  if (isAlwaysLocal(address.scheme))
    throw new UsageError(`${address.label} is read on this machine, and takes no ssh=`);
  if (names.length > 1 && !isSharedServer(address))
    throw new UsageError(`${address.label} is another source on each host; write the URL once for each ssh=`);
  const params = new URLSearchParams([...address.params].filter(([key]) => key !== 'ssh'));
  return { address: { ...address, params }, ssh: names.map(parseDestination) };
}

/** The address as it is seen from elsewhere: another machine's loopback is that machine. */
export function withoutLoopback(address: SourceAddress, ssh: Destination | undefined): SourceAddress {
  const endpoints = address.endpoints.map(({ host, port }) => ({
    host: ssh && canonicalHost(host) === 'localhost' ? ssh.host : host,
    port,
  }));
  return { ...address, endpoints };
}
