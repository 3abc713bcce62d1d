import { fileURLToPath } from 'node:url';
import { hivetopBin } from '../../support/cli.ts';

export const peerScript = (name: string): string => fileURLToPath(new URL(name, import.meta.url));
export const queue = (...args: string[]): string[] => [process.execPath, hivetopBin, 'queue', ...args];

/** One job in five is junk. */
export async function fillSidekiq(client, count: number, set?: 'dead'): Promise<void> {
  const fill = `for n = tonumber(ARGV[1]), tonumber(ARGV[2]) do
    local failure = ARGV[3] == '' and '' or ',"error_class":"Timeout","error_message":"no answer","retry_count":25'
    local job = '{"retry":true,"queue":"mail","class":"SendMail","args":["' .. (n % 5 == 0 and 'junk-' or 'order-') .. n ..
      '",{"locale":"en"}],"jid":"' .. string.sub(redis.sha1hex(n), 1, 24) ..
      '","created_at":1800000000.123456,"enqueued_at":1800000000.123456' .. failure .. '}'
    if ARGV[3] == '' then redis.call('LPUSH', 'queue:mail', job) else redis.call('ZADD', ARGV[3], 1800000000 + n, job) end
  end`;
  await client.multi().flushall().sadd('queues', 'mail').exec();
  for (let at = 0; at < count; at += 5000) await client.eval(fill, 0, at + 1, Math.min(count, at + 5000), set ?? '');
}

/** The time of the slowest command that the server runs meanwhile, in ms. */
export async function slowestOf(client, work: () => unknown): Promise<number> {
  await client.config('SET', 'slowlog-log-slower-than', 500, 'slowlog-max-len', 100_000);
  await client.slowlog('RESET');
  await work();
  return Math.max(0.5, ...(await client.slowlog('GET', 100_000)).map(([, , micros]) => micros / 1000));
}
