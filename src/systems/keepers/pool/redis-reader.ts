import { SourceError } from '../../../errors.ts';
import { decodeStatus } from '../../../protocols/pool/decode.ts';
import { commandLifeMs, maxRedisBytes, redisKeys, statusLifeMs } from '../../../protocols/pool/protocol.ts';
import { plural } from '../../../text/format.ts';
import { parseFields } from '../../../text/wire.ts';
import { readSet } from '../../../transports/redis/collections.ts';
import { describeRedisError, known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { CreateReader } from '../../redis/reader.ts';
import { awaitPools } from './await-pools.ts';
import type { PoolChannel, ReceivedStatus } from './channel.ts';
import { malformedNotice, PoolObserver } from './observer.ts';
import { PoolLogs } from './redis-logs.ts';

const maxPools = 10_000;

function isReceived(answer: ReceivedStatus | 'malformed' | null): answer is ReceivedStatus {
  return answer !== null && answer !== 'malformed';
}

export const createReader: CreateReader = (link) => {
  const { client } = link;
  const keys = redisKeys(link.prefix);
  const closed = new AbortController();
  let notices: readonly string[] = [];
  let hasPools = false;

  /** How long a status has left to live tells its age, with no clock involved. */
  async function readOne(id: string): Promise<ReceivedStatus | 'malformed' | null> {
    const askedAt = Date.now();
    const key = keys.status(id);
    // A status that is too large comes without its end, and so is malformed.
    const [json, leftMs] = await Promise.all([tryReply(client.getrange(key, 0, maxRedisBytes - 1)), client.pttl(key)]);
    if (json === '' || leftMs === -2) return null;
    const status = json instanceof Unreadable ? null : decodeStatus(parseFields(json));
    if (status?.id !== id || leftMs < 0) return 'malformed';
    return { status, at: askedAt - Math.max(0, statusLifeMs - leftMs) };
  }

  async function readListed(): Promise<ReceivedStatus[]> {
    // A user who may not read these keys is here for another system.
    const listing = known(await tryReply(readSet(client, keys.pools, maxPools)));
    const ids = [...(listing?.items ?? [])].sort();
    hasPools = ids.length > 0;
    const answers = await Promise.all(ids.slice(0, maxPools).map(readOne));
    notices = [
      ...malformedNotice(answers.filter((answer) => answer === 'malformed').length),
      ...(listing?.cut || ids.length > maxPools
        ? [`Only ${plural(answers.length, 'pool')} are shown; there are more.`]
        : []),
    ];
    return answers.filter(isReceived);
  }

  const readAll = (): Promise<readonly ReceivedStatus[]> => awaitPools(link.remembered, readListed);

  const channel: PoolChannel = {
    async read(id) {
      if (id === undefined) return readAll();
      const answer = await readOne(id);
      return isReceived(answer) ? [answer] : (await readAll()).filter(({ status }) => status.id === id);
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
  const observer = new PoolObserver(channel);

  return {
    patterns: [],
    poll: async () => observer.observe(await readAll(), notices),
    controls: (id) => observer.controls(id),
    async readLogs(request) {
      const history = await tryReply(new PoolLogs(link, keys.logs, request, closed.signal).start());
      if (history instanceof Unreadable && hasPools) request.notice(`cannot read the pools' logs: ${history.reason}`);
      return known(history) ?? [];
    },
    close: () => closed.abort(),
  };
};
