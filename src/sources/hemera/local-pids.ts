import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { isIPv4 } from 'node:net';
import { basename } from 'node:path';
import { groupBy } from '../../collections.ts';
import { processTable } from '../../os/process-table.ts';
import type { Instance } from './instances.ts';

/** /proc is missing on other systems, hides other users' processes, and changes while it is read. */
function orNothing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function hexPort(port: number): string {
  return port.toString(16).toUpperCase().padStart(4, '0');
}

/** As /proc/net/tcp writes an address. Of IPv6, only loopback is looked for. */
function hexAddress({ ip, port }: Instance): string {
  const host = isIPv4(ip) ? Buffer.from(ip.split('.').map(Number).reverse()).toString('hex').toUpperCase() : '';
  return `${ip === '::1' ? '01000000'.padStart(32, '0') : host}:${hexPort(port)}`;
}

/** The inodes of this machine's established sockets to the given ports, by their local address. */
function socketsTo(ports: readonly number[]): Map<string, string> {
  const endings = ports.map(hexPort);
  const sockets = new Map<string, string>();
  for (const table of ['tcp', 'tcp6']) {
    for (const line of orNothing(() => readFileSync(`/proc/net/${table}`, 'latin1').split('\n')) ?? []) {
      const [, local = '', remote = '', state, , , , , , inode] = line.trim().split(/\s+/);
      if (state === '01' && endings.includes(remote.slice(-4))) sockets.set(local, `socket:[${inode}]`);
    }
  }
  return sockets;
}

function* nodeDescriptors(): Generator<readonly [target: string, pid: number]> {
  for (const pid of orNothing(() => readdirSync('/proc')) ?? []) {
    if (!basename(orNothing(() => readlinkSync(`/proc/${pid}/exe`)) ?? '').startsWith('node')) continue;
    for (const descriptor of orNothing(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
      yield [orNothing(() => readlinkSync(`/proc/${pid}/fd/${descriptor}`)) ?? '', Number(pid)];
    }
  }
}

/** NATS tells no pids. For an instance on this machine, Linux tells which Node process owns its socket. */
export class LocalPids {
  /** By instance id. */
  pids: ReadonlyMap<string, number> = new Map();
  /** The pids of the processes that started those. */
  parents: ReadonlySet<number | undefined> = new Set();
  /** Null for an instance that was looked for in vain. */
  #owners = new Map<string, number | null>();

  constructor(private readonly serverPorts: readonly number[]) {}

  update(instances: readonly Instance[]): void {
    const unseen = instances.filter(({ id }) => !this.#owners.has(id));
    if (unseen.length > 0) {
      const sockets = socketsTo(this.serverPorts);
      const local = unseen.some((instance) => sockets.has(hexAddress(instance)));
      const pids = new Map(local ? nodeDescriptors() : []);
      for (const instance of unseen)
        this.#owners.set(instance.id, pids.get(sockets.get(hexAddress(instance)) ?? '?') ?? null);
    }
    this.#owners = new Map(instances.map(({ id }) => [id, this.#owners.get(id) ?? null]));
    const found = new Map<string, number>();
    for (const [pid, [first, second]] of groupBy(instances, ({ id }) => this.#owners.get(id))) {
      // A process with several such sockets may be a relay.
      if (pid && first && !second) found.set(first.id, pid);
    }
    if (unseen.length > 0 || found.size !== this.pids.size) {
      this.parents = new Set([...found.values()].map((pid) => processTable().stat(pid)?.parent));
    }
    this.pids = found;
  }
}
