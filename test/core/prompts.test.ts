import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { auditPath } from '../../src/operations/audit.ts';
import { hivetop, jsonLines, startHivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { openHivetop } from '../support/terminal.ts';

/** Two workers that leave on TERM, or that catch it and carry on. */
async function startPool(onTerm = 'exit') {
  const { url } = await startRedis();
  const program = `$SIG{TERM} = sub { ${onTerm} }; sleep 1 while 1`;
  startHivetop([
    'run',
    '--name',
    'mail',
    '--count',
    '2',
    '--settle',
    '1',
    '--kill-after',
    '20',
    '--to',
    url,
    '--',
    'perl',
    '-e',
    program,
  ]);
  const pids = async () =>
    (await topJson(url, '--window', '0')).workers.filter(({ state }) => state === 'running').map(({ pid }) => pid);
  const before = await eventually(async () => {
    const found = await pids();
    return found.length === 2 && found;
  });
  return { url, survivors: async () => (await pids()).filter((pid) => before.includes(pid)).length };
}

async function answer(args, prompt, keys) {
  const terminal = openHivetop(args, { rows: 50 });
  await terminal.waitFor(prompt);
  terminal.child.write(keys);
  return terminal;
}

test('a restart starts on No, and Ctrl-C stops it after the worker in hand', async () => {
  const { url, survivors } = await startPool();
  const restart = ['restart', url, '-c', 'mail', '--watch=0'];
  expect(await (await answer(restart, '[y/N]', '\r')).exited).toBe(2);
  expect(await (await answer(restart, '[y/N]', '\x03')).exited).toBe(130);
  expect(await hivetop(restart)).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
  expect(await hivetop([...restart, '--yes', '--read-only'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('read-only'),
  });
  expect((await hivetop([...restart, '--dry-run'])).code).toBe(0);
  expect(await survivors()).toBe(2);

  const terminal = await answer(restart, '[y/N]', 'y\r');
  await terminal.waitFor('starting');
  terminal.child.write('\x03');
  expect(await terminal.exited).toBe(130);
  expect(terminal.text()).toMatch(/1 of 2 workers replaced.*\nLeft untouched/);
  expect(await survivors()).toBe(1);
  expect(jsonLines(readFileSync(auditPath(), 'utf8'))).toMatchObject([
    { action: 'restart', subject: 'mail', outcome: 'started' },
    { outcome: 'done' },
  ]);
});

test('a worker that does not drain waits for a choice, and killing takes the whole word', async () => {
  const { url, survivors } = await startPool('');
  const terminal = await answer(['restart', url, '-c', 'mail', '--timeout', '5'], '[y/N]', 'y\r');
  const asked = (times) => eventually(() => terminal.text().split('wait, skip, kill?').length > times, 40_000);
  for (const [at, word] of ['k', 'kill', 'skip'].entries()) {
    await asked(at + 1);
    terminal.child.write(`${word}\r`);
  }
  expect(await terminal.exited).toBe(1);
  expect(terminal.text()).toMatch(/1 of 2 workers replaced.*\n.* skipped/);
  expect(await survivors()).toBe(0);
});

test('a protected context needs the name, which --yes alone does not replace', async () => {
  const { url } = await startPool();
  const folder = join(process.env.XDG_CONFIG_HOME, 'hivetop');
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'config.json'), JSON.stringify({ contexts: { prod: { sources: url, protected: true } } }));
  const scale = (count) => ['--context', 'prod', 'scale', '-c', 'mail', '--count', String(count)];
  expect((await hivetop([...scale(3), '--yes'])).code).toBe(2);
  expect((await hivetop([...scale(3), '--yes', '--confirm', 'mial'])).code).toBe(2);
  expect(await (await answer(scale(3), 'Type "mail"', 'y\r')).exited).toBe(2);
  expect((await topJson(url)).services[0].workers).toBe(2);

  expect(await (await answer(scale(3), 'Type "mail"', 'mail\r')).exited).toBe(0);
  expect((await hivetop([...scale(4), '--yes', '--confirm', 'mail'])).code).toBe(0);
  expect((await topJson(url)).services[0].workers).toBe(4);
});
