import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { hivetopBin, startHivetop, topJson } from '../support/cli.ts';
import { eventually, freePort, tempDir } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { openHivetop, startInTerminal } from '../support/terminal.ts';

/* The built program on a real pseudo-terminal, watching a real pool through Redis. */

const worker = `
  process.on('SIGTERM', () => setTimeout(() => process.exit(), 1500));
  setInterval(() => console.log('did 日本語 \\x1b]0;retitled\\x07\\x1b[2Jjob'), 200);`;

let url;

beforeAll(async () => {
  ({ url } = await startRedis());
  startHivetop([
    'run',
    '--name',
    'mailer',
    '--count',
    '2',
    '--ok',
    'did',
    '--to',
    url,
    '--',
    process.execPath,
    '-e',
    worker,
  ]);
  await eventually(async () => (await topJson(url)).workers.filter(({ state }) => state === 'running').length === 2);
});

const pids = async () => (await topJson(url)).workers.map(({ pid }) => pid);

async function open(options, args = []) {
  const terminal = openHivetop([url, ...args], options);
  await terminal.waitFor(/> mailer/);
  return terminal;
}

test('it paints the whole window, also under CI, and lets no escape code from a log through', async () => {
  const terminal = await open({ env: { CI: 'true' } });
  await terminal.waitFor(/did 日本語 job +│/);
  expect(terminal.lines().at(-1)).toMatch(/\? help {2}q quit/);
  for (const code of ['retitled', '\x1b[2J', '\x1b[3J']) expect(terminal.output).not.toContain(code);
  await terminal.kill();
});

test('it follows a resize, down to 20x5 and back', async () => {
  const terminal = await open();
  for (const [columns, rows] of [
    [80, 24],
    [20, 5],
    [150, 45],
  ]) {
    terminal.resize(columns, rows);
    await eventually(() => {
      const lines = terminal.lines();
      return (
        lines.at(-1).trimEnd().length === (columns > 20 ? columns - 1 : 15) &&
        lines.at(-1).includes('q quit') &&
        lines[0].includes('hivetop')
      );
    });
    expect(terminal.text()).toContain('> mailer');
  }
  await terminal.kill();
});

test('--ascii and NO_COLOR are honoured', async () => {
  const terminal = await open({ env: { NO_COLOR: '1' } }, ['--ascii']);
  expect(terminal.text()).toMatch(/\+- Services/);
  expect(terminal.output).not.toMatch(/[─│▁]|\[3\dm/);
  await terminal.kill();
});

test.each([
  ['q', 0],
  ['ctrl-c', 0],
  ['SIGINT', 130],
  ['SIGTERM', 143],
  ['SIGHUP', 129],
])('%s restores the terminal and exits with %i', async (way, code) => {
  const terminal = await open();
  if (way.startsWith('SIG')) terminal.signal(way);
  else await terminal.press(way);
  expect(await terminal.exited).toBe(code);
  expect(terminal.isRestored()).toBe(true);
  expect(terminal.text().trim()).toBe('');
});

test('a crash is printed on the restored terminal', async () => {
  const crash = "data:text/javascript,process.on('SIGUSR2',()=>{throw new Error('a made-up fault')})";
  const terminal = startInTerminal(process.execPath, ['--import', crash, hivetopBin, url]);
  await terminal.waitFor('> mailer');
  terminal.signal('SIGUSR2');
  expect(await terminal.exited).toBe(1);
  expect(terminal.isRestored()).toBe(true);
  expect(terminal.text()).toContain('a made-up fault');
});

test('it ends quietly when the terminal goes away', async () => {
  const [status, errors] = ['status', 'errors'].map((name) => join(tempDir(), name));
  const script = `trap '' HUP; "$0" "$1" "$2" 2>${errors}; echo $? >${status}`;
  const terminal = startInTerminal('sh', ['-c', script, process.execPath, hivetopBin, url]);
  await terminal.waitFor('> mailer');
  // Closes our end of the pseudo-terminal.
  terminal.child.destroy();
  expect(await eventually(() => existsSync(status) && readFileSync(status, 'utf8'))).toBe('129\n');
  expect(readFileSync(errors, 'utf8')).toBe('');
});

test('Ctrl-Z gives the shell a working terminal, and fg takes it back at its new size', async () => {
  const shell = startInTerminal('bash', ['--norc', '-i'], { env: { PS1: 'shell$ ' } });
  await shell.waitFor('shell$');
  shell.child.write(`'${process.execPath}' '${hivetopBin}' ${url}\r`);
  await shell.waitFor('> mailer');
  await shell.press('ctrl-z');
  await shell.waitFor(/Stopped.*shell\$/s);
  expect(shell.emulator.buffer.active.type).toBe('normal');
  shell.resize(90, 26);
  shell.child.write('fg\r');
  await eventually(() => shell.lines().at(-1).trimEnd().length === 89);
  await shell.press('2');
  await shell.waitFor('Workers (2)');
  await shell.press('q');
  await shell.waitFor(/fg\n.*shell\$/s);
  shell.child.write('stty -a | grep -o "..canon"; exit\r');
  await shell.exited;
  expect(shell.text()).toMatch(/^ icanon/m);
});

test('a source that is down at the start is named, and the screen stays up', async () => {
  const terminal = openHivetop([`redis://127.0.0.1:${await freePort()}`]);
  await terminal.waitFor(/RETRY.*connection refused/s);
  await terminal.press('q');
  await terminal.exited;
  expect(terminal.isRestored()).toBe(true);
});

test('a pasted block does nothing', async () => {
  const terminal = await open();
  terminal.paste('ry\rq\r'.repeat(2000));
  await terminal.waitFor('Pasted text is ignored');
  await terminal.press('7');
  expect(await terminal.waitFor('Events (')).not.toContain(' action ');
  await terminal.kill();
});

test('a terminal that stops reading does not hold up a restart', async () => {
  const terminal = await open({ columns: 240, rows: 70 });
  const before = await pids();
  await terminal.press('2', 'r');
  await terminal.waitFor('yes, they do');
  await terminal.press('a');
  await terminal.waitFor('> No <');
  terminal.child.pause();
  terminal.child.write('y');
  // Each repaint is a whole window, which soon fills the terminal's buffer.
  const repaints = setInterval(() => terminal.signal('SIGCONT'), 50);
  await eventually(async () => !(await pids()).includes(Math.min(...before))).finally(() => clearInterval(repaints));
  terminal.child.resume();
  await terminal.waitFor('1 of 1 worker replaced');
  await terminal.kill();
});

test('quitting during a restart finishes the worker in hand, and leaves the summary behind', async () => {
  const before = await pids();
  const terminal = await open();
  await terminal.press('r');
  await terminal.waitFor('yes, they do');
  await terminal.press('a');
  await terminal.waitFor('> No <');
  await terminal.press('y');
  await terminal.waitFor(/STARTING|SETTLING|DRAINING/);
  await terminal.press('q');
  expect(await terminal.exited).toBe(130);
  expect(terminal.isRestored()).toBe(true);
  expect(terminal.text()).toMatch(/stopped\. 1 of 2 workers replaced.*Left untouched/s);
  expect((await pids()).filter((pid) => before.includes(pid))).toHaveLength(1);
});

test('with logs piped in, the keys come from the terminal', async () => {
  const script = `echo 'ERROR disk full' | "$0" "$1" -`;
  const terminal = startInTerminal('sh', ['-c', script, process.execPath, hivetopBin]);
  await terminal.waitFor('disk full');
  await terminal.press('l', 'P');
  await terminal.waitFor('Patterns: stdin (1)');
  await terminal.press('q');
  expect(await terminal.exited).toBe(0);
  expect(terminal.isRestored()).toBe(true);
});
