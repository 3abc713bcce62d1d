import { describe, test } from 'vitest';
import { jsonLines } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { redisClient } from '../support/redis.ts';
import { startMosquitto, startRedis } from '../support/servers.ts';
import { openHivetop } from '../support/terminal.ts';
import { capped, nested, startCapped } from './capped.ts';

const reporterFile = new URL('../../dist/reporter.js', import.meta.url).href;
const unread = { stdio: ['ignore', 'ignore', 'pipe'] };

/** A worker that runs `code`, says so, and stays. */
const perl = (code) => ['--', 'perl', '-e', `${code}; $| = 1; sleep 1; print "all printed\\n"; sleep`];

/** The stored entries, once the last of them has come. */
async function history(url, number) {
  await eventually(async () => (await capped(['logs', url, '-n', '1'])).stdout.includes('all printed'), 60_000);
  const { code, stdout, stderr } = await capped(['logs', url, '--json', '-n', `${number}`]);
  if (code !== 0 || stderr !== '') throw new Error(stderr);
  return jsonLines(stdout);
}

/** Short enough to read when a test fails. */
const abridged = ({ level, message }) => [
  level,
  message.replace(/([x[\]])\1{99,}/g, (run) => `${run[0]}*${run.length}`),
];

/** A later Node can write a line out again however deep it is, and its level is then left out of the message. */
function writesAnyDepth() {
  try {
    return Boolean(JSON.stringify(JSON.parse(nested(30_000))));
  } catch {
    return false;
  }
}

describe.concurrent("a worker's output", () => {
  test('is cut past 65,536 characters a line, and keeps its level however long or deep', async ({ expect }) => {
    const { url } = await startRedis();
    const code = `print "x" x 65_536, "\\n"; print "x" x 1e6 for 1 .. 500; print "\\n", "x" x 65_535, "🐝\\n";
      print '{"level":50,"msg":"', "x" x 70_000, '"}', "\\n", '{"level":"warn","a":', "[" x 30_000, "]" x 30_000, "}\\n"`;
    const run = startCapped(['run', '--to', url, ...perl(code)], unread);
    expect((await history(url, 6)).slice(0, 5).map(abridged)).toEqual([
      ['info', 'x*65536'],
      ['info', 'x*65536… [499934464 more characters cut]'],
      ['info', 'x*65535… [2 more characters cut]'],
      ['error', '{"level":50,"msg":"x*65517… [4485 more characters cut]'],
      ['warning', writesAnyDepth() ? '{"a":[*30000]*30000}' : '{"level":"warn","a":[*30000]*30000}'],
    ]);
    await run.kill();
  });

  test.for(['under a pool', 'straight to a broker'])('of the reporter is cut once, %s', async (how, { expect }) => {
    const { url } = await startRedis();
    const code = `const hive = (await import('${reporterFile}')).reporter();
      hive.log('error', 'x'.repeat(1e6), { body: 'x'.repeat(1e6) });
      hive.log('info', 'all printed');
      setInterval(() => {}, 1000);`;
    const node = ['--', process.execPath, '--input-type=module', '-e', code];
    const straight = ['--', 'env', '-u', 'HIVETOP_SERVICE', `HIVETOP_TO=${url}`, ...node.slice(1)];
    const run = startCapped(['run', ...(how === 'under a pool' ? ['--to', url, ...node] : straight)], unread);
    expect((await history(url, 2)).map(abridged)[0]).toEqual([
      'error',
      expect.stringMatching(/x\*65\d{3}… \[1934\d{3} more characters cut\]$/),
    ]);
    await run.kill();
  });

  test.for([
    ['50,000 entries', 'print "line $_\\n" for 1 .. 100_000', 50_000],
    ['8 million characters', 'print "line $_ ", "x" x 50_000, "\\n" for 1 .. 1000', 160],
  ])('is kept up to %s, as the history on MQTT', async ([, code, kept], { expect }) => {
    const { url } = await startMosquitto();
    const run = startCapped(['run', '--to', url, ...perl(code)], unread);
    const entries = await history(url, 1e6);
    expect([entries.length, entries.at(-2).message]).toEqual([kept, expect.stringMatching(/^line 1000(00)?\b/)]);
    await run.kill();
  });

  test('is kept in Redis up to about 16 MB', async ({ expect }) => {
    const server = await startRedis();
    const code = 'for (1 .. 1000) { print "x" x 50_000, "\\n"; select undef, undef, undef, 0.003 }';
    const run = startCapped(['run', '--to', server.url, ...perl(code)], unread);
    const megabytes = ((await history(server.url, 1e6)).length * 50_000) / 1e6;
    expect(megabytes).toBeGreaterThan(14);
    expect(megabytes).toBeLessThan(20);
    await run.kill();
  });

  test('with one long line does not push the short ones out of Redis', async ({ expect }) => {
    const server = await startRedis();
    const redis = redisClient(server);
    const batch = JSON.stringify({ entries: [[Date.now(), 7, 'mailer', 1, 'sent']] });
    await Promise.all(Array.from({ length: 5000 }, () => redis.xadd('{hivetop}:v1:logs', '*', 'batch', batch)));
    const run = startCapped(['run', '--to', server.url, ...perl('print "x" x 65_000, "\\n"')], unread);
    expect(await history(server.url, 1e6)).toHaveLength(5003);
    await run.kill();
  });

  test.for(['pipe', 'terminal'])(
    'that a %s does not read is counted, and holds nobody up',
    async (kind, { expect }) => {
      const { url } = await startRedis();
      const args = [
        'run',
        '--to',
        url,
        '--',
        'perl',
        '-e',
        'print "x" x 50_000, "\\n" for 1 .. 400; print "all printed\\n"; sleep',
      ];
      const run = kind === 'pipe' ? startCapped(args) : openHivetop(args);
      const reader = kind === 'pipe' ? run.child.stdout : run.child;
      const output = () => run.output ?? run.stdout + run.stderr;
      reader.pause();
      await history(url, 1);
      reader.resume();
      const [, missed] = await eventually(() => /(\d+) lines left out of stdout/.exec(output()), 60_000);
      await eventually(() => output().match(/x\r?\n/g).length + Number(missed) === 401);
      expect(Number(missed)).toBeGreaterThan(200);
      await run.kill();
    },
  );
});
