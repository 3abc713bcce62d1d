import type { LogEntry } from '../../../model/log-entry.ts';
import type { LogRequest, Source } from '../../../model/source.ts';
import type { PoolCommand, PoolStatus } from '../../../protocols/pool/protocol.ts';
import type { PoolChannel } from './channel.ts';
import { PoolObserver } from './observer.ts';

type Pool = {
  readonly logs: { readonly listeners: Set<(entry: LogEntry) => void>; newest(count: number): LogEntry[] };
  status(): PoolStatus;
  execute(command: PoolCommand): void;
};

/** The pool of this very process. */
export function localSource(name: string, pool: Pool): Source {
  const channel: PoolChannel = {
    read: async () => [{ status: pool.status(), at: Date.now() }],
    send: async (_id, command) => pool.execute(command),
  };
  const observer = new PoolObserver(channel);
  return {
    name,
    kind: 'pool',
    looksFor: 'its own workers',
    async connect() {
      let follower: LogRequest['live'] = null;
      return {
        poll: async () => observer.observe(await channel.read()),
        controls: (id) => observer.controls(id),
        async readLogs({ history, live }) {
          follower = live;
          if (live) pool.logs.listeners.add(live);
          return pool.logs.newest(history);
        },
        close: () => void (follower && pool.logs.listeners.delete(follower)),
      };
    },
  };
}
