import type { Redis } from 'ioredis';
import { known, tryReply } from './replies.ts';

/** What a server says of itself. Each part is null where it may not be asked. */
export type ServerInfo = {
  /** standalone, cluster or sentinel. */
  readonly mode: string | null;
  readonly isReplica: boolean | null;
};

/** HELLO needs no permission, from Redis 6 on. Older servers and some proxies answer only INFO. */
export async function readServerInfo(node: Redis): Promise<ServerInfo> {
  const hello = known(await tryReply(node.call('hello', 2)));
  if (Array.isArray(hello)) {
    const field = (name: string): string | null => (hello.includes(name) ? hello[hello.indexOf(name) + 1] : null);
    return { mode: field('mode'), isReplica: field('role') === null ? null : field('role') !== 'master' };
  }
  const info = known(await tryReply(node.info())) ?? '';
  const role = /^role:(\w+)/m.exec(info)?.[1];
  return { mode: /^(?:redis|server)_mode:(\w+)/m.exec(info)?.[1] ?? null, isReplica: role ? role === 'slave' : null };
}

type MasterLink = { readonly isUp: boolean; readonly downSince: number | null };

/** Whether a replica still hears from its master. Null where neither INFO nor ROLE is allowed. */
export async function readMasterLink(replica: Redis): Promise<MasterLink | null> {
  const info = known(await tryReply(replica.info('replication')));
  if (info !== null) {
    const seconds = /^master_link_down_since_seconds:(\d+)/m.exec(info)?.[1];
    const downSince = seconds ? Date.now() - Number(seconds) * 1000 : null;
    return { isUp: !/^master_link_status:down/m.test(info), downSince };
  }
  const role = known(await tryReply(replica.role()));
  return role && { isUp: role[0] === 'master' || role[3] === 'connected', downSince: null };
}

/** A cluster with one master, or one that hides its nodes behind one endpoint, is used as a single server. */
export async function hasOtherMasters(node: Redis): Promise<boolean> {
  const ranges = known(await tryReply(node.cluster('SLOTS'))) ?? [];
  return new Set(ranges.map(([, , master]) => String(master?.slice(0, 2)))).size > 1;
}
