import { createBullQueue } from '../support/bullmq.ts';
import { hivetop, hivetopBin, startHivetop } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { addKeys, redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { fillFailures, keepBeating } from '../support/sidekiq.ts';
import { startInTerminal } from '../support/terminal.ts';
import type { Result } from './measure.ts';

async function seconds(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

/** Sidekiq, BullMQ and a pool in one database, beside 500,000 cache keys and 150 ms away. */
export async function run(): Promise<Result[]> {
  const server = await startRedis();
  const client = redisClient(server);
  await addKeys(client, 500_000);
  await fillFailures(client, 'dead', 100, 0);
  await keepBeating(client, [{}, {}]);
  for (const name of ['mail', 'video', 'images']) await createBullQueue(server, { name });
  const worker = ['perl', '-e', '$SIG{TERM} = sub { exit }; sleep'];
  const pool = startHivetop(['run', '--name', 'pool', '--count', '2', '--to', server.url, '--', ...worker]);
  await eventually(() => client.exists('{hivetop}:v1:pools'));
  const url = `redis://127.0.0.1:${(await startProxy(server.port, links['150 ms'])).port}`;
  await client.config('RESETSTAT');

  const results: Result[] = [];
  for (const [command, sign, target] of [
    ['top --json', 'images', 8],
    ['check', 'ok', 8],
    ['queue failed', 'no answer', 8],
    ['restart --service pool --dry-run', 'pool', 4],
  ] as const) {
    const ours = await seconds(async () => {
      const { code, stdout, stderr } = await hivetop([...command.split(' '), url]);
      if (code !== 0 || !stdout.includes(sign)) throw new Error(`${command} exited with ${code}: ${stdout}${stderr}`);
    });
    results.push({ work: `Redis at 150 ms, beside 500,000 keys: ${command}`, unit: 's', ours, target });
  }
  const dashboard = startInTerminal(process.execPath, [hivetopBin, url]);
  results.push({
    work: 'The same: first rows on the screen',
    unit: 's',
    ours: await seconds(() => dashboard.waitFor('shop', 30_000)),
    target: 2,
  });
  dashboard.child.kill();
  pool.signal('SIGTERM');
  const scanUs = Number(/cmdstat_scan:.*usec_per_call=([\d.]+)/.exec(await client.info('commandstats'))[1]);
  return [...results, { work: "Redis's time for one SCAN", unit: 'ms', ours: scanUs / 1000, target: 10 }];
}
