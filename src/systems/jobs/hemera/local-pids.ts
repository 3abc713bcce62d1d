import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { isIPv4 } from 'node:net';
import { basename } from 'node:path';
import { groupBy } from '../../../collections.ts';
import { processTable } from '../../../process/process-table.ts';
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
function socketsTo(ports: readonly number[], from: readonly Instance[]): Map<string, string> {
  const line = new RegExp(`: (\\w+:\\w+) \\w+:(?:${ports.map(hexPort).join('|')}) 01(?: +\\S+){5} +(\\d+)`, 'g');
  const sockets = new Map<string, string>();
  // Linux takes milliseconds over each table, however few sockets there are.
  for (const table of new Set(from.map(({ ip }) => (ip.includes(':') ? 'tcp6' : 'tcp')))) {
    const text = orNothing(() => readFileSync(`/proc/net/${table}`, 'utf8')) ?? '';
    for (const found of text.matchAll(line)) sockets.set(found[1] as string, `socket:[${found[2]}]`);
  }
  return sockets;
}

/** The pids of the Node processes that hold these sockets. Workers are mostly among the newest. */
function ownersOf(sockets: readonly string[]): Map<string, number> {
  const wanted = new Set(sockets);
  const owners = new Map<string, number>();
  for (const pid of wanted.size > 0 ? processTable().pids().toReversed() : []) {
    if (!basename(orNothing(() => readlinkSync(`/proc/${pid}/exe`)) ?? '').startsWith('node')) continue;
    for (const descriptor of orNothing(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
      const target = orNothing(() => readlinkSync(`/proc/${pid}/fd/${descriptor}`)) ?? '';
      if (wanted.delete(target)) owners.set(target, pid);
    }
    if (wanted.size === 0) break;
  }
  return owners;
}

/** NATS tells no pids. For an instance on this machine, Linux tells which Node process owns its socket. */
export class LocalPids {
  /** By instance id. */
  pids: ReadonlyMap<string, number> = new Map();
  /** The pids of the processes that started those. */
  parents: ReadonlySet<number | undefined> = new Set();
  /** Null for an instance that was looked for in vain. */
  #owners = new Map<string, number | null>();

  /** `serverPorts` is empty for servers that are reached through another machine. */
  constructor(private readonly serverPorts: readonly number[]) {}

  update(instances: readonly Instance[]): void {
    if (this.serverPorts.length === 0) return;
    const unseen = instances.filter(({ id }) => !this.#owners.has(id));
    if (unseen.length === 0 && instances.length === this.#owners.size) return;
    const sockets = socketsTo(this.serverPorts, unseen);
    const socketOf = new Map(unseen.map((instance) => [instance.id, sockets.get(hexAddress(instance))]));
    const pids = ownersOf([...socketOf.values()].filter((socket) => socket !== undefined));
    for (const [id, socket] of socketOf) this.#owners.set(id, pids.get(socket ?? '') ?? null);
    this.#owners = new Map(instances.map(({ id }) => [id, this.#owners.get(id) ?? null]));
    const found = new Map<string, number>();
    for (const [pid, [first, second]] of groupBy(instances, ({ id }) => this.#owners.get(id))) {
      // A process with several such sockets may be a relay.
      if (pid && first && !second) found.set(first.id, pid);
    }
    this.parents = new Set([...found.values()].map((pid) => processTable().stat(pid)?.parent));
    this.pids = found;
  }
}
