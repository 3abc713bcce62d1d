import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { reporter } from '../../src/reporter/index.ts';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { eventually, start, tempDir } from '../support/processes.ts';
import { brokers, startRun } from './support.ts';

const root = fileURLToPath(new URL('../..', import.meta.url));

/** A project that has hivetop installed. */
function project(file, text) {
  const folder = tempDir();
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(root, join(folder, 'node_modules/hivetop'));
  writeFileSync(join(folder, file), text);
  return join(folder, file);
}

/** Ten jobs a second of 100 ms each, of which one in five fails, with room for two at once. */
const worker = `
import { setTimeout as sleep } from 'node:timers/promises';
import { reporter } from 'hivetop/reporter';
const hive = reporter({ name: 'mailer', to: process.argv[2], concurrency: 2 });
const handle = hive.wrap(async (id) => {
  hive.log('debug', 'begin');
  await sleep(100);
  hive.log('info', 'sent', { id });
  if (id % 5 === 0) throw new Error('bounced');
});
hive.onDrain(() => hive.log('notice', 'draining'));
for (let id = 0, began = performance.now(); !hive.draining; await sleep(Math.max(0, began + ++id * 100 - performance.now()))) {
  handle(id).catch(() => {});
}`;

async function expectFigures(url, expect) {
  await eventually(async () => {
    const [row] = (await topJson(url)).workers;
    expect(row).toMatchObject({ service: 'mailer', cpuPercent: expect.any(Number), memoryBytes: expect.any(Number) });
    expect(Math.abs(row.jobsPerSec - 10)).toBeLessThan(1);
    expect(Math.abs(row.errorsPerSec - 2)).toBeLessThan(0.4);
    expect(Math.abs(row.loadPercent - 52)).toBeLessThan(8);
    expect(JSON.stringify(row)).toMatch(/p50 1\d\d ms, p95 \d+ ms/);
    return true;
  }, 40_000);
  const { stdout } = await hivetop(['logs', url, '--json', '-n', '1', '-m', 'sent']);
  expect(jsonLines(stdout)).toMatchObject([
    { service: 'mailer', level: 'info', message: expect.stringMatching(/^sent \{"id":\d+\}$/) },
  ]);
}

describe.concurrent('a worker with the reporter', () => {
  test('gives its pool exact figures, and drains', async ({ expect }) => {
    const { url } = await brokers.Redis();
    const run = startRun(['--to', url, '--settle', '1', '--', process.execPath, project('mailer.mjs', worker)]);
    await expectFigures(url, expect);
    const restart = await hivetop(['restart', url, '--all', '-y', '--watch', '0']);
    expect([restart.code, /handler|not known/.test(restart.stdout + restart.stderr)]).toEqual([0, false]);
    run.signal('SIGTERM');
    await run.exited;
    expect(run.stdout.match(/"draining"/g)).toHaveLength(2);
    expect(run.stdout.match(/"sent"/g).length).toBe(run.stdout.match(/"begin"/g).length);
    expect(run.stdout).not.toContain('"hivetop"');
  });

  test.for(Object.keys(brokers))(
    'reports straight to %s, and leaves at once when stopped',
    async (kind, { expect }) => {
      const { url } = await brokers[kind]();
      const child = start(process.execPath, [project('index.mjs', worker), url]);
      await expectFigures(url, expect);
      expect(await hivetop(['restart', url, '--all', '-y', '--watch', '0'])).toMatchObject({ code: 2 });
      child.signal('SIGTERM');
      expect([await child.exited, child.stderr]).toEqual([0, '']);
      expect((await hivetop(['top', '--json', url])).stdout).not.toContain('mailer');
    },
  );

  test('is measured even when it never lets a timer run', async ({ expect }) => {
    const { url } = await brokers.Redis();
    const code = `import { reporter } from 'hivetop/reporter';
      const job = reporter().wrap(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50));
      for (;;) job();`;
    const run = startRun(['--to', url, '--', process.execPath, project('blocking.mjs', code)]);
    const row = await eventually(async () => (await topJson(url)).workers.find(({ jobsPerSec }) => jobsPerSec));
    expect(row.loadPercent).toBeGreaterThan(80);
    await run.end();
  });
});

test('a wrapped handler behaves as before', async () => {
  const hive = reporter();
  const counter = {
    total: 1,
    add: hive.wrap(function (a, b) {
      return this.total + a + b;
    }),
  };
  const error = new Error('no');
  expect([counter.add(2, 3), counter.add.length]).toEqual([6, 2]);
  expect(hive.wrap(() => JSON.parse('{'))).toThrow(SyntaxError);
  await expect(hive.wrap(() => Promise.reject(error))()).rejects.toBe(error);
  await expect(hive.wrap(async () => 7)()).resolves.toBe(7);
  await hive.close();
});

test('it logs errors and cycles, and lets a process with no broker end by itself', () => {
  const code = `import { reporter } from 'hivetop/reporter';
    const [hive, cycle] = [reporter(), {}];
    cycle.self = cycle;
    hive.log('error', 'one', { cause: new Error('why'), big: 1n });
    hive.log('info', 'two', cycle);`;
  expect(jsonLines(execFileSync(process.execPath, [project('a.mjs', code)], { encoding: 'utf8' }))).toEqual([
    { level: 'error', msg: 'one', cause: expect.stringContaining('Error: why'), big: '1' },
    { level: 'info', msg: 'two', fields: expect.stringContaining('Circular') },
  ]);
});

test('it ships types', () => {
  const file = project(
    'typed.mts',
    `import { reporter, type Reporter } from 'hivetop/reporter';
    const hive: Reporter = reporter({ concurrency: 2 });
    export const size: Promise<number> = hive.wrap(async (job: { body: string }) => job.body.length)({ body: '' });
    // @ts-expect-error
    hive.log('loud', 'no such level');`,
  );
  const flags = ['--noEmit', '--strict', '--module', 'nodenext', file];
  expect(execFileSync(join(root, 'node_modules/.bin/tsc'), flags, { cwd: join(file, '..'), encoding: 'utf8' })).toBe(
    '',
  );
});

test('nothing that it can load holds React or Ink', () => {
  const files = new Set(['reporter.js']);
  for (const file of files) {
    const code = readFileSync(join(root, 'dist', file), 'utf8');
    expect(/react\.(transitional\.)?element|ink-box/.test(code), file).toBe(false);
    for (const [, name] of code.matchAll(/(?:from|import\(?) ?"\.\/([\w.-]+\.js)"/g)) files.add(name);
  }
  expect(files.size).toBeGreaterThan(3);
});
