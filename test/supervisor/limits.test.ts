import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import { capped, mib, startCapped } from '../limits/capped.ts';
import { eventually, onCleanup } from '../support/processes.ts';
import { startSupervisord } from '../support/supervisord.ts';

async function answering(body) {
  const server = createServer((_, response) => response.write(body, () => response.end())).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onCleanup(() => server.close());
  return `supervisor://127.0.0.1:${server.address().port}`;
}

const filled = (piece) => `<value><array>${piece.repeat((63 * mib) / piece.length)}</methodResponse>`;

test.each([
  ['is over 64 MiB', () => Buffer.alloc(64 * mib + 1, 'x'), 'larger than 64 MiB'],
  ['is all small values', () => filled('<value><struct></struct></value>'), 'values'],
  [
    'is one open tag after another',
    () => filled(`<name>${'x'.repeat(mib)}<value>${' '.repeat(mib)}`),
    'not Supervisord',
  ],
])('a reply that %s is refused', async (_, body, reason) => {
  const { code, stderr } = await capped(['top', '--json', await answering(body())]);
  expect([code, stderr]).toEqual([3, expect.stringContaining(reason)]);
});

async function withLogs(count) {
  const work = { command: 'sleep 1000', numprocs: count, startsecs: 0, redirect_stderr: true };
  const server = await startSupervisord({ work });
  const files = (await server.slots()).map((slot) => slot.stdout_logfile);
  function write(text) {
    for (const file of files) appendFileSync(file, text);
  }
  return { server, write };
}

test.each([
  ['url', 1, 65 * mib, 'x\n'],
  ['url', 40, 4.1 * mib, `${'x'.repeat(99)}\n`],
  ['farUrl', 1, 5 * mib, '<\n'],
  ['farUrl', 100, 0.3 * mib, `${'<'.repeat(99)}\n`],
])('a burst is skipped with a notice, and the tail goes on (%s, %d files) %#', async (url, count, bytes, line) => {
  const { server, write } = await withLogs(count);
  write('ready\n');
  const run = startCapped(['logs', '-f', '-m', '^(ready|end)$', server[url]]);
  await eventually(() => run.stdout.includes('ready'));
  run.signal('SIGSTOP');
  write(`${line.repeat(bytes / Buffer.byteLength(line))}end\n`);
  run.signal('SIGCONT');
  const ends = () => run.stdout.match(/end$/gm)?.length;
  await eventually(() => ends() === count || run.child.signalCode || run.child.exitCode, 60_000);
  expect([ends(), run.stderr]).toEqual([count, expect.stringContaining('came too fast')]);
  await Promise.all([run.kill(), server.kill()]);
});

test.each([
  ['url', 65 * mib, 'x\n'],
  ['url', 65 * mib, `${'x'.repeat(199)}\n`],
  ['farUrl', 5 * mib, `${'x'.repeat(199)}\n`],
])('a history past its limit is cut, and says so (%s) %#', async (url, bytes, line) => {
  const { server, write } = await withLogs(1);
  write(`${line.repeat(bytes / line.length)}end\n`);
  const { code, stdout, stderr } = await capped(['logs', '-n', '1000000', '-m', '^end$', server[url]]);
  expect([code, stdout, stderr]).toEqual([
    0,
    expect.stringContaining('end'),
    expect.stringMatching(/only the (end|last)/),
  ]);
});

test('a log of nothing but bad bytes is skipped with a notice on another machine', async () => {
  const { server, write } = await withLogs(1);
  write(Buffer.from(`${'caf\xe9 au lait\n'.repeat(9000)}end\n`, 'latin1'));
  const { code, stderr } = await capped(['logs', server.farUrl]);
  expect([code, stderr]).toEqual([0, expect.stringContaining('not UTF-8')]);
});
