import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, test } from 'vitest';
import { createBullQueue } from '../support/bullmq.ts';
import { hivetop, jsonLines, startHivetop, topJson } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { startSshd } from '../support/sshd.ts';
import { appFor, nodeApp, startPm2 } from './support.ts';

const patienceMs = 90_000;
const secret = 'hunter2';

let server;
let sshd;
beforeAll(async () => {
  [server, sshd] = await Promise.all([startPm2([], { env: { PM2_KILL_SIGNAL: 'SIGINT', KEY: secret } }), startSshd()]);
});

const ways = { here: () => [], 'through SSH': () => ['--ssh', sshd.host] };

describe.concurrent('pm2', { timeout: 240_000 }, () => {
  test.for(Object.keys(ways))('gives each line once, across a restart, %s', async (way, { expect }) => {
    const { script, cwd, jobs, living } = nodeApp({ jobMs: 300 });
    const name = way.replace(' ', '-');
    await server.start({ name, script, cwd, instances: 2, exec_mode: 'fork', kill_timeout: 60_000 });
    await eventually(() => living().length === 2, patienceMs);
    const run = startHivetop(['logs', server.url, ...ways[way](), '--service', name, '-f', '--json', '-n', '10000']);
    const shown = () => jsonLines(run.stdout.replace(/[^\n]*$/, '')).map(({ message }) => message);
    const writers = () => new Set(shown().map((line) => /\d+/.exec(line)[0])).size;
    await eventually(() => writers() === 2, patienceMs);
    await server.run('restart', name);
    await eventually(() => writers() === 4, patienceMs);
    await server.run('stop', name);
    const printed = [...jobs('begin').map((job) => `begin ${job}`), ...jobs('end').map((job) => `finished ${job}`)];
    await eventually(() => shown().length >= printed.length, patienceMs).catch(() => {});
    expect(shown().sort(), run.stderr).toEqual(printed.sort());
    await run.kill();
  });

  test("never shows or records a worker's environment", async ({ expect }) => {
    const { script, cwd, living } = nodeApp();
    await server.start({ name: 'secretive', script, cwd, args: [`--token=${secret}`], env: { TOKEN: secret } });
    await eventually(() => living().length === 1, patienceMs);
    const dir = tempDir();
    const recorder = startHivetop(['record', server.url, '--dir', dir]);
    const outputs = [];
    for (const args of [['top', '--json'], ['top'], ['restart', '--dry-run', '--assume-drains', '--allow-downtime']])
      outputs.push(await hivetop([...args, server.url, '--service', 'secretive']));
    outputs.push(
      await eventually(async () => {
        const replayed = await hivetop(['top', '--json', `recording://${dir}`]);
        return replayed.stdout.includes('secretive') && replayed;
      }, patienceMs),
    );
    await recorder.kill();
    for (const { stdout, stderr } of outputs) expect(stdout, stderr).toContain('secretive');
    const files = readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    const stored = files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'latin1'));
    expect(JSON.stringify([outputs, stored])).not.toContain(secret);
    await server.run('delete', 'secretive');
  });

  test.for([
    ['an error', ['perl', '-e', 'exit 3'], /exit 3/],
    ['a signal', ['perl', '-e', 'kill 9, $$'], /SIGKILL, as when the machine runs out of memory/],
  ])('names %s as the reason for a crash', async ([cause, command, reason], { expect }) => {
    const name = cause.replace(' ', '-');
    await server.start(appFor(name, command, { autorestart: false }));
    await eventually(async () => (await server.list()).find((app) => app.name === name).pid === 0, patienceMs);
    const { workers } = await topJson(server.url, '--service', name);
    expect(workers).toMatchObject([{ state: 'failed', reason: expect.stringMatching(reason) }]);
  });

  test('says in one line that it is not running, and starts no daemon', async ({ expect }) => {
    const home = tempDir();
    for (const way of Object.values(ways)) {
      const { code, stderr } = await hivetop(['top', '--json', `pm2://${home}`, ...way()]);
      expect([code, stderr]).toEqual([3, expect.stringMatching(/^.*pm2 is not running there.*\n$/)]);
    }
    expect(existsSync(join(home, 'pm2.pid'))).toBe(false);
  });

  test('and BullMQ show a worker as one row with jobs, CPU, logs and a restart, through SSH', async ({ expect }) => {
    const redis = await startRedis();
    const mail = await createBullQueue(redis);
    const [, script, ...args] = mail.workerCommand();
    const app = { name: 'mailer', script, args, instances: 2, exec_mode: 'fork', kill_timeout: 1000 };
    const own = await startPm2([app], { env: { PM2_KILL_SIGNAL: 'SIGTERM' } });
    const feed = mail.feed(0.5, { ms: 3000 });
    await eventually(() => new Set(mail.runs().map(({ pid }) => pid)).size === 2, patienceMs);
    const old = (await own.list()).map(({ pid }) => pid);
    const sources = [redis.url, `${own.url}?queues=mailer:mail`, '--ssh', sshd.host];

    const { services, workers } = await topJson(...sources);
    expect(services).toMatchObject([{ name: 'mailer', workers: 2, jobsPerSec: expect.any(Number) }]);
    expect(workers).toMatchObject(old.map((pid) => ({ service: 'mailer', pid, cpuPercent: expect.any(Number) })));
    expect(jsonLines((await hivetop(['logs', ...sources, '--json'])).stdout)).toContainEqual(
      expect.objectContaining({ service: 'mailer', message: expect.stringMatching(/^send \d+ done/) }),
    );

    const flags = ['--service', 'mailer', '--yes', '--assume-drains', '--watch', '0'];
    const restart = await hivetop(['restart', ...sources, ...flags]);
    expect(restart.code, restart.stdout + restart.stderr).toBe(0);
    await feed.stop();
    const ofOld = (event) => mail.runs(event).flatMap(({ id, pid }) => (old.includes(pid) ? id : []));
    expect(ofOld('done').sort()).toEqual(ofOld('start').sort());
    expect((await own.list()).filter(({ pid }) => pid > 0 && !old.includes(pid))).toHaveLength(2);
  });
});
