import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { fieldsOf } from '../../src/logs/fields.ts';
import { headlineOf } from '../../src/logs/headline.ts';
import { levels } from '../../src/model/log-entry.ts';
import { assembleEntries } from '../../src/process/output/entries.ts';
import { LineSplitter } from '../../src/process/output/lines.ts';
import { LogClock } from '../../src/process/output/stamps.ts';

/*
 * Each program logs "charged" with a job id, a warning, and an error with a stack trace; or it dies of an exception.
 * The loggers of Go, Java and .NET need a compiler, so their output is recorded.
 */
const folder = join(import.meta.dirname, 'loggers');
const programs = {
  'node node.cjs': 'pino pino-pretty ecs bunyan winston-json winston-simple winston-printf log4js uncaught',
  'ruby ruby.rb': 'logger sidekiq sidekiq-json uncaught',
  '/usr/bin/python3 python.py': 'basic cookbook json loguru loguru-json structlog structlog-logfmt uncaught',
  'php -d display_errors=0 -d log_errors=1 php.php': 'monolog monolog-json laravel uncaught',
};
const untimed = /winston-simple|basic|logrus-tty|slf4j-simple|dotnet-console/;

function check(expect, name, output, writtenAt) {
  const lines = new LineSplitter().push(output);
  const entries = assembleEntries(lines);
  if (name.includes('uncaught')) {
    expect(entries.map(({ message }) => message)).toEqual([lines.join('\n')]);
    expect(entries[0].level).toBeLessThanOrEqual(levels.error);
    expect(headlineOf(entries[0].message)).toMatch(/declined|no card/);
    return;
  }
  expect(entries.map(({ level, message }) => [level, message])).toEqual([
    [levels.info, expect.stringContaining('charged')],
    [levels.warning, expect.stringContaining('slow')],
    [levels.error, expect.stringContaining('declined')],
  ]);
  const jobIds = [...fieldsOf(entries[0].message)].filter(([key]) => /(?:^|\.)jobId$/.test(key));
  expect(String(jobIds[0]?.[1])).toBe('568');
  expect(headlineOf(entries[1].message)).toBe('slow');
  expect(entries.map(({ stamp }) => stamp !== null)).toEqual(Array(3).fill(!untimed.test(name)));
  for (const time of new LogClock(writtenAt).timesOf(entries)) expect(Math.abs(time - writtenAt)).toBeLessThan(90_000);
}

describe.concurrent('the output of', () => {
  const commands = Object.entries(programs).flatMap(([program, names]) =>
    names.split(' ').map((name) => `${program} ${name}`),
  );
  test.for(commands)('%s', async (command, { expect }) => {
    const [program, ...args] = command.split(' ');
    const env = { ...process.env, TZ: 'America/Chicago' };
    const output = await new Promise((resolve) => {
      execFile(program, args, { cwd: folder, env }, (_, stdout, stderr) => resolve(stdout + stderr));
    });
    check(expect, command, output, Date.now());
  });

  test.for(readdirSync(join(folder, 'recorded')))('%s', (name, { expect }) => {
    check(expect, name, readFileSync(join(folder, 'recorded', name)), Date.parse('2027-01-02T17:22:40Z'));
  });
});
