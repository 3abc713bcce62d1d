import { encodeBatches } from '../../src/protocols/pool/log-batch.ts';
import { redisKeys } from '../../src/protocols/pool/protocol.ts';
import { formatCount } from '../../src/text/format.ts';
import { hivetopBin } from '../support/cli.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { bareNode, type Result, timeCommands } from './measure.ts';

const shapes = [
  { name: '100-byte lines', usual: 10_000, length: 100, filler: 'and so on ' },
  { name: 'lines of wide characters', usual: 10_000, length: 100, filler: '注文を処理 🐝 ' },
  { name: '10 KB lines', usual: 500, length: 10_000, filler: 'and so on ' },
];

const commands = {
  'as text': ['-n', '100000'],
  'as JSON': ['-n', '100000', '--json'],
  'searched by regex': ['-m', 'failed.*after \\d+ms', '-e', 'tenant 7'],
};

function entriesOf(count, { length, filler }) {
  const origin = { level: 7, service: 'mailer', host: 'app-1', pool: 'shop', pid: 41 };
  return Array.from({ length: count }, (_, at) => ({
    time: Date.now() - count + at,
    message: `job ${at} of tenant ${at % 50} ${at % 100 ? 'done' : 'failed'} after ${at % 997}ms `.padEnd(
      length,
      filler,
    ),
    ...origin,
  }));
}

/** `hivetop logs` on the history of a pool in Redis, at the usual size and at ten times that. */
export async function run(): Promise<Result[]> {
  const server = await startRedis();
  const redis = redisClient(server);
  const results: Result[] = [];
  for (const shape of shapes) {
    for (const count of [shape.usual, 10 * shape.usual]) {
      await redis.flushall();
      const batches = encodeBatches('bench', 0, entriesOf(count, shape));
      await Promise.all(batches.map((batch) => redis.xadd(redisKeys(null).logs, '*', 'batch', batch)));
      const runs = Object.values(commands).map((flags) => [process.execPath, hivetopBin, 'logs', server.url, ...flags]);
      const [node, ...times] = timeCommands([bareNode, ...runs], { runs: 5 });
      for (const [at, how] of Object.keys(commands).entries()) {
        const work = `logs, ${formatCount(count)} ${shape.name}, ${how}, above bare Node`;
        results.push({ work, unit: 'ms', ours: times[at] - node });
      }
    }
  }
  return results;
}
