import fc from 'fast-check';
import { expect, test } from 'vitest';
import { restart } from '../../src/cli/commands/restart.ts';
import { commands } from '../../src/cli/commands.ts';
import { spellings } from '../../src/cli/flags.ts';
import { parseInvocation } from '../../src/cli/parse.ts';
import { UsageError } from '../../src/errors.ts';
import { hivetop } from '../support/cli.ts';
import { freePort } from '../support/processes.ts';

const parse = (...args) => parseInvocation(restart, args, []);

test('flags are read in every usual form', () => {
  expect(
    parse('redis://a', '--Host', 'app-1', '-ya', '-d2', '--class=007', '--timeout', '1.5', 'redis://b'),
  ).toMatchObject({
    operands: ['redis://a', 'redis://b'],
    flags: {
      host: 'app-1',
      yes: true,
      all: true,
      delay: 2,
      service: '007',
      timeout: 1.5,
      parallel: 1,
      dryRun: false,
      pid: undefined,
    },
  });
});

test('a value stays the text that was typed', () => {
  fc.assert(
    fc.property(
      fc.oneof(fc.string({ minLength: 1 }), fc.constantFrom('"a"', "'", '""', '1e3', 'true', '-x', ' a ')),
      (text) => {
        expect(parse(`--service=${text}`).flags.service).toBe(text);
      },
    ),
  );
});

test('any words give either an invocation or a usage error', () => {
  const words = fc.oneof(
    fc.string(),
    fc.constantFrom(...Object.entries(restart.flags).flatMap(([key, flag]) => spellings(key, flag))),
  );
  fc.assert(
    fc.property(
      fc.array(
        words.filter((word) => word !== '--'),
        { maxLength: 5 },
      ),
      (args) => {
        try {
          expect(parse(...args).flags.yes).toBeTypeOf('boolean');
        } catch (error) {
          expect(error).toBeInstanceOf(UsageError);
        }
      },
    ),
  );
});

test.each([
  [['restrat'], 'did you mean restart?'],
  [['restart', '--servce', 'a'], 'did you mean --service?'],
  [['restart', 'redis://127.0.0.1:1', '--service', ''], '--service needs a value'],
  [['restart', 'redis://127.0.0.1:1', '--service', '--all'], '--service needs a value'],
  [['restart', 'redis://127.0.0.1:1', '--yes=false'], '--yes takes no value'],
  [['restart', 'redis://127.0.0.1:1', '-c', 'a', '-c', 'b'], 'only once'],
  [['restart', 'redis://127.0.0.1:1', '--all', '--parallel', '0'], 'whole number of 1 or more'],
  [['restart', 'redis://127.0.0.1:1'], '--all'],
  [['queue', 'retyr'], 'did you mean retry?'],
  [['queue', 'delete', '--queue', 'a'], 'either --id ID or --all'],
  [['queue', 'pause', '-q', 'a', '--limit', '3'], 'does not take --limit'],
  [['top', 'reddis://host'], 'did you mean redis?'],
  [['top', 'redis://user:hunter2'], 'bad host or port'],
  [['logs', '-n', 'redis://:hunter2@host'], 'not "redis://:***@host"'],
  [['logs', '-n', 'redis://host?db=1&password=hunter2'], 'password=***'],
  [['restart', 'redis://127.0.0.1:1', '-cy'], '-c needs a value'],
  [['top'], 'hivetop demo'],
])('%j is refused in one line', async (args, message) => {
  const { code, stdout, stderr } = await hivetop(args);
  expect([code, stdout]).toEqual([2, '']);
  expect(stderr).toContain(message);
  expect(stderr).not.toContain('hunter2');
  expect(stderr.trimEnd().split('\n')).toHaveLength(1);
});

test.each(commands)(
  'hivetop $name has help with examples, and no two flags share a spelling',
  async ({ name, flags, examples }) => {
    const { code, stdout } = await hivetop([name, '--help']);
    expect(code).toBe(0);
    expect(stdout).toContain(examples[0]);
    const words = ['-h', ...Object.entries(flags).flatMap(([key, flag]) => spellings(key, flag))];
    expect(new Set(words).size).toBe(words.length);
  },
);

test('check never calls a source that it cannot reach healthy', async () => {
  const { code, stdout, stderr } = await hivetop([
    'check',
    `redis://:hunter2@127.0.0.1:${await freePort()}/0&password=hunter2`,
    '--json',
  ]);
  expect(code).toBe(3);
  expect(JSON.parse(stdout)).toMatchObject({ healthy: false, findings: [{ kind: 'unreachable' }] });
  expect(stdout + stderr).not.toContain('hunter2');
});
