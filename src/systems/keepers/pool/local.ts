import type { Observation } from '../../../model/observation.ts';
import type { LogRequest, Source } from '../../../model/source.ts';
import type { Pool } from '../../../runner/pool.ts';
import type { PoolChannel } from './channel.ts';
import { PoolReports } from './reports.ts';

/** The pool of this very process. */
export function localSource(name: string, pool: Pool, moreReports: () => readonly Observation[] = () => []): Source {
  const channel: PoolChannel = {
    read: async () => [{ status: pool.status(), at: Date.now() }],
    send: async (_id, command) => pool.execute(command),
  };
  const reports = new PoolReports(channel);
  return {
    name,
    kind: 'pool',
    looksFor: 'its own workers',
    async connect() {
      let follower: LogRequest['live'] = null;
      return {
        poll: async () => [...reports.of(await channel.read()), ...moreReports()],
        controls: (id) => reports.controls(id),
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
