import { appendFileSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { RecordIndex } from '../../src/protocols/recording-format/records.ts';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { failedJob } from '../support/sidekiq.ts';
import { startSupervisord } from '../support/supervisord.ts';
import { openHivetop } from '../support/terminal.ts';
import { endOf, iso, recordedUntil, startRecorder, stop } from './recorders.ts';
import { messagesIn, readerOf } from './simulated-fleet.ts';

const folder = join(tempDir(), 'new', 'prod');
const url = `recording://${folder}`;
const env = { HIVETOP_CONFIG: join(folder, '../../config.json') };
const at = {};
let server;

const messages = ({ stdout }) => jsonLines(stdout).map(({ message }) => message);
const states = ({ services }) => Object.fromEntries(services.map(({ name, state }) => [name, state]));

/** All is well; the worker is stopped by hand; the recorder is away while it comes back; and all is well again. */
beforeAll(async () => {
  const redis = await startRedis(['--requirepass', 'SECRET-redis']);
  const client = redisClient(redis, { password: 'SECRET-redis' });
  const failure = failedJob('Charge', 'no <b>route</b> to redis://:SECRET-error@db', { args: ['SECRET-argument'] });
  await client
    .multi()
    .set('stat:processed', 1)
    .zadd('dead', Date.now() / 1000, failure)
    .exec();
  const input = join(tempDir(), 'input');
  writeFileSync(input, '');
  const print = (line) => appendFileSync(input, `${line}\n`);
  const command = `sh -c 'exec tail -n 0 -s 0.1 -f ${input}' sh --password SECRET-command`;
  server = await startSupervisord(
    { mail: { command, environment: 'DB="SECRET-environment"', autorestart: false } },
    { auth: { username: 'me', password: 'SECRET-keeper' } },
  );
  const sources = [redis.url.replace('//', '//:SECRET-redis@'), server.url.replace('//', '//me:SECRET-keeper@')];
  writeFileSync(env.HIVETOP_CONFIG, JSON.stringify({ contexts: { prod: { sources, recording: 'new/prod' } } }));
  const record = () => startRecorder(null, ['--context', 'prod'], { env });
  const printed = async (line) => {
    print(line);
    await eventually(() => messagesIn(folder).includes(line), 60_000);
  };

  const first = await record();
  await recordedUntil(folder, ({ workers }) => workers.length === 1);
  // A line that is printed before the stored logs have been read counts as one of them, and has no time.
  await eventually(() => messagesIn(folder).some((message) => message.includes('route')), 60_000);
  print('login {"password":"SECRET-json"} token=SECRET-pair Authorization: Bearer SECRET-header');
  print('db_password: SECRET-yaml');
  print('running mysql --password SECRET-flag');
  await printed('while well');
  const now = Date.now();
  at.well = (await recordedUntil(folder, ({ time, findings }) => time > now && findings.length === 0)).time;
  await printed('before the end');
  process.kill((await server.pids())[0], 'SIGKILL');
  at.down = (await recordedUntil(folder, ({ services }) => states({ services }).mail === 'down')).time;
  await stop(first);
  at.gap = endOf(folder) + 2500;
  await server.call('startProcess', 'mail');
  print('while away');
  await eventually(() => Date.now() > at.gap);
  const second = await record();
  await printed('afterwards');
  await recordedUntil(folder, ({ time, workers }) => time > at.gap && workers[0]?.state === 'running');
  await stop(second);
}, 240_000);

describe.concurrent('a recording of Sidekiq and Supervisord', { timeout: 120_000 }, () => {
  test('is private, and holds no password, environment or job argument', () => {
    const mode = (path) => (statSync(path).mode & 0o777).toString(8);
    expect([mode(folder), new Set(readdirSync(folder).map((name) => mode(join(folder, name))))]).toEqual([
      '700',
      new Set(['600']),
    ]);
    const indexes = readerOf(folder)
      .parts()
      .flatMap(({ files }) => Object.values(files).map((file) => new RecordIndex(file)));
    const text = indexes
      .flatMap((index) => index.chains().flatMap((chain) => [...index.values(chain, JSON.stringify)]))
      .join('\n');
    expect(text.match(/SECRET-\w+/g)).toBeNull();
    for (const kept of ['redis://:***@db', 'token=***', '"service":"mail"']) expect(text).toContain(kept);
  });

  test('check exits as it would have then, and names the time', async () => {
    const [well, down] = await Promise.all(
      [at.well, at.down].map((time) => hivetop(['check', url, '--at', iso(time)])),
    );
    expect([well.code, down.code]).toEqual([0, 1]);
    expect(down.stdout).toMatch(/mail/);
    expect(down.stderr).toMatch(/^hivetop: as recorded at \d{4}-/);
  });

  test('top shows that time, or the end', async () => {
    const [down, end] = [await topJson(url, '--at', iso(at.down)), await topJson(url)];
    expect([down.time, states(down).mail]).toEqual([iso(at.down), 'down']);
    expect([end.time, end.workers[0].pid]).toEqual([iso(endOf(folder)), (await server.pids())[0]]);
  });

  test('a time in the gap, before the start or after the end has no verdict', async () => {
    for (const [time, text] of [
      [at.gap, 'there is a gap from'],
      [at.well - 3_600_000, 'the recording goes from'],
      [at.well + 3_600_000, 'the recording goes from'],
    ])
      expect(await hivetop(['check', url, '--at', iso(time)])).toEqual({
        code: 3,
        stdout: '',
        stderr: expect.stringContaining(text),
      });
  });

  test('logs end at --at, have each entry once, and name the gap', async () => {
    const logs = (...args) => hivetop(['logs', url, '--json', '-m', '^(while|before|after)', ...args]);
    const [early, all] = [await logs('--at', iso(at.well), '--since', '5m'), await logs()];
    expect([messages(early), early.stderr]).toEqual([['while well'], '']);
    expect(messages(all)).toEqual(['while well', 'before the end', 'while away', 'afterwards']);
    expect(all.stderr).toMatch(/nothing was recorded from .* so entries may be missing/);
    expect(messagesIn(folder).filter((message) => message.includes('route'))).toHaveLength(1);
  });

  test('nothing can be changed through it', async () => {
    const pids = await server.pids();
    for (const args of [
      ['restart', url, '--service', 'mail', '--yes'],
      ['queue', 'pause', url, '--queue', 'default', '--yes'],
      ['queue', 'find', url, '--name', 'Charge'],
    ])
      expect(await hivetop(args)).toMatchObject({ code: 2, stderr: expect.stringContaining('a recording') });
    expect(await server.pids()).toEqual(pids);
  });

  test('a context that names it needs no path, and is live without --at', async () => {
    const top = async (...args) =>
      JSON.parse((await hivetop(['top', '--json', '--context', 'prod', ...args], { env })).stdout);
    expect(states(await top('--at', iso(at.down))).mail).toBe('down');
    expect(Date.parse((await top()).time)).toBeGreaterThan(endOf(folder));
  });

  test('the dashboard opens it at --at', async () => {
    const screen = openHivetop([url, '--at', iso(at.down)]);
    await screen.waitFor(/RECORDING[\s\S]*mail +! DOWN[\s\S]*before the end/, 60_000);
    await screen.press('q');
    expect(await screen.exited).toBe(0);
  });

  test('export saves a span as one private file that reads the same, and overwrites nothing', async () => {
    const file = join(tempDir(), 'the outage.hivetop');
    const save = () =>
      hivetop(['export', '--context', 'prod', '--from', iso(at.well), '--to', iso(at.down), '-o', file], { env });
    expect(await save()).toMatchObject({ code: 0, stdout: `${file}\n` });
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(await topJson(`recording://${file}`)).toEqual(await topJson(url, '--at', iso(at.down)));
    expect(messagesIn(file).filter((text) => /^(while|before|after)/.test(text))).toEqual(['before the end']);
    const saved = readFileSync(file);
    expect(await save()).toMatchObject({ code: 2, stderr: expect.stringContaining('it already exists') });
    expect(readFileSync(file)).toEqual(saved);
  });

  test('export writes a timeline in Markdown, where text stays text', async () => {
    const file = join(tempDir(), 'outage.md');
    await hivetop(['export', folder, '-o', file]);
    const text = readFileSync(file, 'utf8');
    expect((await hivetop(['export', url, '--markdown'])).stdout).toBe(text);
    expect(text).toMatch(
      /## At the start[\s\S]*\| raised \| mail \|[\s\S]*\| open \| mail \|.*\n.*\| gap \|[\s\S]*## At the end/,
    );
    expect(text).toContain('no &lt;b&gt;route');
    expect(text).not.toContain('SECRET');
    const empty = await hivetop(['export', url, '--to', iso(at.well - 3_600_000), '-o', `${file}.none`]);
    expect([empty.code, existsSync(`${file}.none`)]).toEqual([2, false]);
  });
});
