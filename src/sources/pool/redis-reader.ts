import { SourceError } from '../../errors.ts';
import { decodeStatus } from '../../pool/decode.ts';
import { commandLifeMs, redisKeys, statusLifeMs } from '../../pool/protocol.ts';
import { plural } from '../../text/format.ts';
import { parseFields } from '../../text/wire.ts';
import type { CreateReader } from '../redis/reader.ts';
import { describeRedisError, known, tryReply, Unreadable } from '../redis/replies.ts';
import type { Heard, PoolChannel } from './channel.ts';
import { PoolLogs } from './redis-logs.ts';
import { PoolReports } from './reports.ts';

export const createReader: CreateReader = (link) => {
  const { client } = link;
  const keys = redisKeys(link.prefix);
  const closed = new AbortController();
  let malformed = 0;

  /** How long a status has left to live tells its age, with no clock involved. */
  async function readOne(id: string): Promise<Heard | 'malformed' | null> {
    const askedAt = Date.now();
    const [json, leftMs] = await Promise.all([tryReply(client.get(keys.status(id))), client.pttl(keys.status(id))]);
    if (json === null || leftMs === -2) return null;
    const status = json instanceof Unreadable ? null : decodeStatus(parseFields(json));
    if (status?.id !== id || leftMs < 0) return 'malformed';
    return { status, at: askedAt - Math.max(0, statusLifeMs - leftMs) };
  }

  const channel: PoolChannel = {
    async read(id) {
      // A user who may not read these keys is here for another system.
      const ids = id === undefined ? (known(await tryReply(client.smembers(keys.pools))) ?? []) : [id];
      const answers = await Promise.all(ids.sort().map(readOne));
      if (id === undefined) malformed = answers.filter((answer) => answer === 'malformed').length;
      return answers.filter((answer) => answer !== null && answer !== 'malformed');
    },
    async send(id, command) {
      const key = keys.commands(id);
      await Promise.all([client.rpush(key, JSON.stringify(command)), client.pexpire(key, commandLifeMs)]).catch(
        (error) => {
          throw new SourceError(describeRedisError(error));
        },
      );
    },
  };
  const reports = new PoolReports(channel);

  return {
    patterns: [],
    async poll() {
      const pools = await channel.read();
      return reports.of(
        pools,
        malformed > 0 ? [`Skipped ${plural(malformed, 'malformed pool status', 'malformed pool statuses')}.`] : [],
      );
    },
    readLogs: async (request) =>
      known(await tryReply(new PoolLogs(link, keys.logs, request, closed.signal).start())) ?? [],
    close: () => closed.abort(),
  };
};
