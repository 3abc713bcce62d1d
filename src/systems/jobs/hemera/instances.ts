import { cleanName } from '../../../text/clean.ts';
import { asAmount, asFields, asName, type Fields } from '../../../text/wire.ts';

export const controlTopic = 'controlplane';
export const statsTopic = 'stats';

/** One Hemera process, as its connection to NATS shows it. */
export type Instance = {
  /** A server never gives out a connection's id twice, and takes a new id of its own when it restarts. */
  readonly id: string;
  readonly cid: number;
  /** When it connected, on the server's clock. */
  readonly stamp: number;
  /** Its topics, joined by "+". */
  readonly service: string;
  /** Requests delivered since it connected, by topic. */
  readonly requests: ReadonlyMap<string, number>;
  /** Messages delivered to its `pubsub$` patterns. */
  readonly notifications: number;
  readonly ip: string;
  readonly port: number;
  readonly connectedAt: number;
  /** When the counters were read, on the server's clock. */
  readonly readAt: number;
  readonly pendingBytes: number | null;
  readonly hasControlplane: boolean;
  readonly hasStats: boolean;
};

export function connectionId(serverId: unknown, cid: unknown): string {
  return `${asName(serverId)}:${asName(cid)}`;
}

export function serverOf(id: string): string {
  return id.slice(0, id.lastIndexOf(':'));
}

export function fieldsIn(list: unknown): Fields[] {
  return Array.isArray(list) ? list.map(asFields).filter((fields) => fields !== null) : [];
}

/** Null for a client that is no Hemera service. Hemera puts each topic in the queue group "queue.<topic>". */
export function toInstance(connection: Fields, page: Fields, receivedAt: number): Instance | null {
  const requests = new Map<string, number>();
  let [notifications, isHemera, hasControlplane, hasStats] = [0, false, false, false];
  for (const { subject, qgroup, msgs } of fieldsIn(connection.subscriptions_list_detail)) {
    if (typeof subject !== 'string' || subject.startsWith('_INBOX.')) continue;
    const count = asAmount(msgs) ?? 0;
    isHemera ||= qgroup === `queue.${subject}`;
    if (qgroup && subject === controlTopic) hasControlplane = true;
    else if (qgroup) requests.set(subject, (requests.get(subject) ?? 0) + count);
    else if (subject === statsTopic) hasStats = true;
    else notifications += count;
  }
  const cid = asAmount(connection.cid);
  const readAt = Date.parse(asName(page.now) ?? '');
  const stamp = Date.parse(asName(connection.start) ?? '');
  const ageMs = readAt - stamp;
  if (!isHemera || requests.size === 0 || cid === null || Number.isNaN(ageMs)) return null;
  return {
    id: connectionId(page.server_id, cid),
    cid,
    stamp,
    service: serviceName(requests.keys()),
    requests,
    notifications,
    ip: asName(connection.ip) ?? '?',
    port: asAmount(connection.port) ?? 0,
    connectedAt: receivedAt - Math.max(0, ageMs),
    readAt,
    pendingBytes: asAmount(connection.pending_bytes),
    hasControlplane,
    hasStats,
  };
}

/** A process that serves several topics is still one worker, so the set of its topics names its service. */
export function serviceName(topics: Iterable<string>): string {
  return cleanName([...topics].sort().join('+'));
}

/** The same text for as long as none comes or goes. */
export function membership(instances: readonly Instance[]): string {
  return instances.map(({ id }) => id).join();
}

export function oldestFirst(instances: readonly Instance[]): Instance[] {
  return instances.toSorted((a, b) => a.stamp - b.stamp || a.cid - b.cid);
}
