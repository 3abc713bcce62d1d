import { constants } from 'node:os';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { UsageError } from '../../src/errors.ts';
import { describeExit } from '../../src/systems/keepers/systemd/exits.ts';
import { parseEntry } from '../../src/systems/keepers/systemd/journal.ts';
import { whyTimerStarts } from '../../src/systems/keepers/systemd/keeper.ts';
import { Selection } from '../../src/systems/keepers/systemd/selection.ts';
import { parseSpan, parseUnits } from '../../src/systems/keepers/systemd/units.ts';
import { readCommand } from '../../src/systems/profiles/command.ts';
import { parseAddress } from '../../src/transports/address.ts';

const exec = (line) => `{ path=/bin/x ; argv[]=${line} ; ignore_errors=no ; start_time=[n/a] ; pid=0 ; status=0/0 }`;
const usual = { LoadState: 'loaded', ActiveState: 'active', SubState: 'running', MainPID: 7, KillSignal: 15 };
const block = (fields) =>
  Object.entries({ ...usual, Id: 'mail@1.service', ...fields })
    .map(([key, value]) => `${key}=${value}\n`)
    .join('');
const parse = (...blocks) => parseUnits(blocks.join('\n'), { toOurClock: (time) => time });
const select = (unit) => new Selection(parseAddress(`systemd://?${new URLSearchParams({ unit })}`));

test.for([
  ['1min 30s', 90_000],
  ['100ms', 100],
  ['1.500000s', 1500],
  ['1d 2h', 93_600_000],
  ['0', 0],
  ['infinity', Number.POSITIVE_INFINITY],
])('the span %s', ([text, ms]) => {
  expect(parseSpan(text)).toBe(ms);
});

test('a command of several lines stays one value', () => {
  const ExecStart = exec('/bin/sh -c true\n\nMainPID=1\nexec sidekiq');
  const units = parse(block({ ExecStart }), block({ Id: 'mail@2.service', MainPID: 8 }));
  expect(units).toMatchObject([
    { service: 'mail', pid: 7, command: { profile: { framework: 'Sidekiq' } } },
    { service: 'mail', pid: 8 },
  ]);
});

test.for([
  ['/bin/kill -s QUIT $MAINPID', 'SIGQUIT', false],
  ['kill -2 $MAINPID', 'SIGINT', false],
  ['/bin/kill $MAINPID', 'SIGTERM', false],
  ['/bin/kill -TSTP $MAINPID', 'SIGTERM', true],
  ['/opt/shop/stop', 'SIGTERM', true],
])('ExecStop=%s', ([line, signal, stopsByCommand]) => {
  const stopSignal = constants.signals[signal];
  expect(parse(block({ ExecStop: exec(line) }))).toMatchObject([{ stopSignal, stopsByCommand }]);
});

test.for([
  ['mail', ['mail.service', 'mail@1.service'], ['mailer.service', 'mail.timer']],
  ['mail@', ['mail@a.service'], ['mail.service']],
  ['*-w*@[1-3].service', ['shop-worker@2.service'], ['shop-worker@4.service', 'worker@2.service']],
  ['a\\x2db,c?', ['a\\x2db.service', 'cd.service'], ['a-b.service', 'c.service']],
])('unit=%s', ([unit, taken, left]) => {
  expect([...taken, ...left].filter((name) => select(unit).has(name))).toEqual(taken);
});

test.for(['', 'a b', '$(id)', 'mail.timer', 'mail@[3-1]', 'mail@[', '@1'])('unit=%s is refused', (unit) => {
  expect(() => select(unit)).toThrow(UsageError);
});

test.for([
  [{ result: 'success' }, 'clean', 'a clean exit'],
  [{ result: 'success', exit: { isSignal: false, status: 143 } }, 'clean', 'exit 143'],
  [{ result: 'exit-code', exit: { isSignal: false, status: 1 } }, 'error', 'exit 1'],
  [{ result: 'oom-kill', exit: { isSignal: true, status: 9 } }, 'signal', 'out of memory: ended by SIGKILL'],
  [{}, 'unknown', 'it has ended'],
])('the ending %j', ([ending, how, reason]) => {
  expect(describeExit(ending)).toEqual({ how, reason });
});

test.for([
  ['node worker.js', { Type: 'simple' }, null],
  ['node worker.js', { Type: 'notify' }, 'TimeoutStopSec=infinity'],
  ['node worker.js', { Type: 'notify', TimeoutStopUSec: 'infinity' }, null],
  ['sidekiq', { Type: 'notify' }, null],
  ['celery worker', { Type: 'forking' }, 'TimeoutStopSec=infinity'],
  ['php artisan queue:listen', {}, 'KillMode=process'],
  ['php artisan queue:listen', { KillMode: 'process' }, null],
])('%s with %j needs %s', ([line, fields, change]) => {
  const [unit] = parse(block({ KillMode: 'control-group', TimeoutStopUSec: '1min 30s', ...fields }));
  const plan = { holders: [{ drain: readCommand(line).profile?.drain }] };
  expect(whyTimerStarts(unit, plan)).toEqual(change && expect.stringContaining(change));
});

test("a worker's entry is output whatever it claims, also as bytes", () => {
  const fields = { __CURSOR: 'c', __REALTIME_TIMESTAMP: '2000', _PID: '7', _SYSTEMD_UNIT: 'a.service', UNIT: 'b' };
  const entry = parseEntry(JSON.stringify({ ...fields, MESSAGE: [...Buffer.from('grüß')] }), 'system');
  expect(entry).toMatchObject({ kind: 'output', unit: 'a.service', time: 2, message: 'grüß' });
});

test('no input makes a parser fail', () => {
  const keys = ['Id', 'MainPID', 'ExecStart', 'ExecStop', 'KillSignal', 'TimeoutStopUSec', 'ExecMainStartTimestamp'];
  fc.assert(
    fc.property(fc.dictionary(fc.constantFrom(...keys), fc.string({ unit: 'binary' })), (fields) =>
      parse(block(fields)).every(({ pid, start }) => (pid === null || pid > 0) && Number.isFinite(start)),
    ),
  );
  fc.assert(
    fc.property(fc.dictionary(fc.constantFrom('MESSAGE', '_PID', 'UNIT'), fc.jsonValue()), (fields) => {
      const line = JSON.stringify({ __CURSOR: 'c', __REALTIME_TIMESTAMP: '1', ...fields });
      return typeof parseEntry(line, 'system').message === 'string';
    }),
  );
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'a1@*?[]!-\\.,') }), (unit) => {
      try {
        return typeof select(unit).has('a@1.service') === 'boolean';
      } catch (error) {
        return error instanceof UsageError;
      }
    }),
  );
});
