import { execFileSync } from 'node:child_process';
import { ProcessSampler } from '../../src/process/processes.ts';
import { formatCount } from '../../src/text/format.ts';
import { sleep } from '../../src/time.ts';
import { startRun } from '../pool/support.ts';
import { startHivetop } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { startMosquitto, startRedis } from '../support/servers.ts';
import { openHivetop } from '../support/terminal.ts';
import { benchEnv, cpuPercents, cpuSeconds, percentile, type Result } from './measure.ts';
import { steadyCpu, timeTop, watchingCpu } from './shared/watching.ts';

const reporterFile = new URL('../../dist/reporter.js', import.meta.url).href;

/** The same handler, bare and wrapped, in turns. It runs as under a pool, so the reports are written too. */
function reporterOverhead(kind: 'sync' | 'async'): Result {
  const [async, awaited] = kind === 'async' ? ['async', 'await'] : ['', ''];
  const code = `
    import { reporter } from '${reporterFile}';
    const bare = ${async} (job) => job + 1;
    const wrapped = reporter().wrap(bare);
    async function nanos(handler) {
      const began = performance.now();
      for (let job = 0; job < 1e6; job++) ${awaited} handler(job);
      return performance.now() - began;
    }
    for (let turn = 0; turn < 7; turn++) console.log('extra', (await nanos(wrapped)) - (await nanos(bare)));`;
  const env = benchEnv({ HIVETOP_SERVICE: 'bench' });
  const output = execFileSync(process.execPath, ['--input-type=module', '-e', code], { env, encoding: 'utf8' });
  const extras = Array.from(output.matchAll(/^extra (.*)/gm), ([, ns]) => Number(ns));
  return { work: `reporter overhead per ${kind} job`, unit: 'ns', ours: percentile(extras, 0.5), target: 1000 };
}

/** Lines of 100 bytes at about 50,000 a second, matched, parsed, passed on and published. */
async function outputRate(broker: string, url: string): Promise<Result> {
  const lines = 250_000;
  const code = `sleep 1; for my $turn (1 .. ${lines / 500}) {
    print map { sprintf "INFO processing job %08d of tenant %-61d\\n", $turn * 500 + $_, $_ } 1 .. 500;
    select undef, undef, undef, 0.01 } warn "all printed\\n"; sleep`;
  const args = ['run', '--ok', 'processing', '--fail', 'ERROR', '--to', url, '--', 'perl', '-e', code];
  const pool = startHivetop(args, { stdio: ['ignore', 'ignore', 'pipe'] });
  await eventually(() => pool.stderr.includes('started'));
  await sleep(700);
  const before = cpuSeconds(pool.pid);
  await eventually(() => pool.stderr.includes('all printed'), 60_000);
  await sleep(500);
  const ours = lines / (cpuSeconds(pool.pid) - before);
  pool.signal('SIGTERM');
  await pool.exited;
  return { work: `pool output, published to ${broker}`, unit: 'lines per CPU-second', ours, higherIsBetter: true };
}

/** One pool on each broker, whose workers each log a job every `everySec` seconds, or stay silent. */
async function startPools(count: number, everySec: number | null) {
  const code = `print "processing\\n" and select undef, undef, undef, 2 * rand ${everySec} while 1`;
  const command = everySec ? ['perl', '-e', code] : ['sleep', '600'];
  const pools = [];
  for (const [broker, startBroker] of Object.entries({ Redis: startRedis, Mosquitto: startMosquitto })) {
    const server = await startBroker();
    const flags = ['--name', 'poller', '--count', `${count}`, '--ok', 'processing', '--to', server.url];
    const pool = startRun([...flags, '--', ...command], { stdio: ['ignore', 'ignore', 'pipe'] });
    await eventually(() => pool.started().length === count, 60_000);
    const work = `${formatCount(count)} ${everySec ? 'logging' : 'silent'} workers on ${broker}`;
    pools.push({ work, server, pool, logs: everySec !== null });
  }
  return pools;
}

async function asSource(pools): Promise<Result[]> {
  const tops = pools.filter(({ logs }) => logs).map(({ work, server }) => timeTop(work, server.url));
  const cpus = await Promise.all(
    pools.map(async ({ work, server, pool }) => {
      const [[watching], [ours]] = await Promise.all([
        watchingCpu(work, server.url, 'poller', server),
        steadyCpu([pool.pid]),
      ]);
      return [watching, { work: `${work}: CPU of hivetop run`, unit: '%', ours }];
    }),
  );
  for (const { pool } of pools) await pool.end();
  return [...tops, ...cpus.flat()];
}

async function demo(): Promise<Result[]> {
  const paints: number[] = [];
  let cpu = 0;
  for (let turn = 0; turn < 5; turn++) {
    const began = performance.now();
    const screen = openHivetop(['demo'], { env: { NODE_EXTRA_CA_CERTS: '' } });
    while (!screen.output.includes('payments')) await sleep(2);
    paints.push(performance.now() - began);
    if (turn === 0) {
      await sleep(5000);
      const { childPids } = new ProcessSampler().sample([screen.pid]).get(screen.pid);
      cpu = (await cpuPercents([screen.pid, ...childPids], 10)).reduce((sum, percent) => sum + percent);
    }
    await screen.kill();
  }
  return [
    { work: 'demo, first paint with its services', unit: 'ms', ours: percentile(paints, 0.5), target: 1000 },
    { work: 'demo, CPU of the screen and all workers', unit: '% of a core', ours: cpu },
  ];
}

export async function run(): Promise<Result[]> {
  return [
    reporterOverhead('sync'),
    reporterOverhead('async'),
    await outputRate('Redis', (await startRedis()).url),
    await outputRate('Mosquitto', (await startMosquitto()).url),
    ...(await demo()),
    ...(await asSource([...(await startPools(10, null)), ...(await startPools(10, 1))])),
    ...(await asSource(await startPools(1000, 10))),
  ];
}
