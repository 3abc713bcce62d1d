import { createHash } from 'node:crypto';
import type { Cluster, Redis } from 'ioredis';
import { describeError } from '../../errors.ts';
import { cleanName } from '../../text/clean.ts';

/** The first word of an error that the server sent, such as NOPERM. Null for any other failure. */
export function replyCode(error: unknown): string | null {
  return error instanceof Error && error.name === 'ReplyError' ? (error.message.split(' ', 1)[0] ?? null) : null;
}

/** Whether a reply concerns the whole server or connection, not one command. */
export function isOutage(error: unknown): boolean {
  return (
    replyCode(error) !== null &&
    /^(LOADING|BUSY|CLUSTERDOWN|MASTERDOWN|MOVED|ASK|TRYAGAIN|NOAUTH|WRONGPASS|DENIED|ERR max )/.test(
      describeError(error),
    )
  );
}

const explanations: Readonly<Record<string, string>> = {
  NOAUTH: 'the server needs a password; write the URL as redis://:password@host or redis://user:password@host',
  WRONGPASS: 'wrong user name or password',
  WRONGTYPE: 'the key holds another type of value',
  LOADING: 'the server is still loading its data',
  BUSY: 'the server is busy running a script',
  MOVED: 'this is one node of a cluster; write the URL as redis+cluster://host:port, and allow CLUSTER SLOTS',
  CLUSTERDOWN: 'the cluster is down',
  MASTERDOWN: 'this replica has lost its master, so its data is out of date',
  READONLY: 'this server is a read-only replica; changes must go to its master',
};

/** The cause of a failed command or connection, in one line that is safe to print. */
export function describeRedisError(error: unknown): string {
  const message = describeError(error);
  const code = replyCode(error);
  if (code === 'NOPERM') {
    const command = /'([\w|-]+)' command/.exec(message)?.[1];
    return `this Redis user may not ${command ? `run ${command.replace('|', ' ').toUpperCase()}` : 'use that key or channel'}`;
  }
  if (message.startsWith('Unknown RESP type')) return 'what answers on that port is not Redis';
  if (message === 'Connection is closed.') return 'the server closed the connection';
  // The server echoes the arguments of a command it does not know, and those of AUTH are a password.
  return explanations[code ?? ''] ?? cleanName(message.replace(/^ERR |, with args beginning.*/g, ''));
}

/** Stands in for a reply that the server refused, while the link itself is sound. */
export class Unreadable {
  constructor(
    /** `denied` covers ACL rules, and commands that the server lacks or has had renamed. */
    readonly kind: 'denied' | 'wrong-type',
    /** A phrase for the user: "this Redis user may not run LLEN". */
    readonly reason: string,
  ) {}
}

function asUnreadable(error: unknown): Unreadable {
  const code = replyCode(error);
  if (code === 'WRONGTYPE') return new Unreadable('wrong-type', describeRedisError(error));
  // Providers and proxies refuse a command in words of their own, so any reply but a known outage is a refusal.
  if (code === null || isOutage(error)) throw error;
  return new Unreadable('denied', describeRedisError(error));
}

/** The reply, or why it cannot be had. Any other failure still rejects. */
export function tryReply<T>(reply: Promise<T>): Promise<T | Unreadable> {
  return reply.catch(asUnreadable);
}

/** The value that `tryReply` gave, or null for unknown. */
export function known<T>(reply: T | Unreadable): T | null {
  return reply instanceof Unreadable ? null : reply;
}

export type Script = (
  client: Redis | Cluster,
  keys: readonly string[],
  args: readonly (string | number | Buffer)[],
) => Promise<unknown>;

/** A Lua script, called by its hash. Its text is sent only when the server does not have it. */
export function defineScript(lua: string): Script {
  let sha: string | undefined;
  return async (client, keys, args) => {
    sha ??= createHash('sha1').update(lua).digest('hex');
    try {
      return await client.call('evalsha', [sha, keys.length, ...keys, ...args]);
    } catch (error) {
      if (replyCode(error) !== 'NOSCRIPT') throw error;
      return client.call('eval', [lua, keys.length, ...keys, ...args]);
    }
  };
}
