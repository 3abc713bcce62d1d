import fc from 'fast-check';
import { expect, test } from 'vitest';
import { poolOf, queueNames, startedIn } from '../../src/systems/jobs/celery/control/survey.ts';
import { Task } from '../../src/systems/jobs/celery/jobs/task.ts';
import { bodyIn, controlMessage, etaOf } from '../../src/systems/jobs/celery/message.ts';
import { Roster } from '../../src/systems/jobs/celery/roster.ts';
import { TaskEvents } from '../../src/systems/jobs/celery/task-events.ts';

const some = (names, value = fc.jsonValue()) =>
  fc.record(Object.fromEntries(names.split(' ').map((name) => [name, value])), { requiredKeys: [] });

function listen() {
  const logs = [];
  const roster = new Roster(new Map(), { whyNoShell: 'far away' });
  const stream = { follower: () => ({ live: (entry) => logs.push(entry) }), serviceLabel: (name) => name };
  return { roster, logs, tasks: new TaskEvents(roster, stream) };
}

test('a body reads the same, however its envelope is spaced', () => {
  fc.assert(
    fc.property(fc.dictionary(fc.string(), fc.jsonValue({ stringUnit: 'grapheme' })), (body) => {
      const message = controlMessage('celery.pidbox', body);
      for (const text of [message, message.replace('"body":', '"body": ')])
        expect(JSON.stringify(bodyIn(Buffer.from(text)))).toBe(JSON.stringify(body));
    }),
  );
});

test('a pickled body, or any other bytes, is unreadable and no error', () => {
  const pickled = `{"body": "${btoa('\x80\x04K\x01.')}", "content-type": "application/x-python-serialize"}`;
  expect(bodyIn(Buffer.from(pickled))).toBeNull();
  fc.assert(fc.property(fc.uint8Array(), (bytes) => bodyIn(Buffer.from(bytes)) === null));
});

test('a control message is whole, as a worker exits on one without a delivery tag', () => {
  const [first, second] = [1, 2].map(() => JSON.parse(controlMessage('celery.pidbox', {})).properties);
  expect(first).toMatchObject({ delivery_tag: expect.any(String), delivery_info: { exchange: 'celery.pidbox' } });
  expect(first.delivery_tag).not.toBe(second.delivery_tag);
});

test.each([
  ['2027-01-02T03:04:05', '2027-01-02T03:04:05Z'],
  ['2027-01-02T03:04:05.250000+02:00', '2027-01-02T01:04:05.250Z'],
])('the eta %s is %s', (eta, utc) => {
  expect(etaOf({ eta })).toBe(Date.parse(utc));
});

test('a task or an answer with fields of any type is read without an error', () => {
  const headers = some('task id eta retries argsrepr kwargsrepr group origin expires compression');
  fc.assert(
    fc.property(headers, some('body content-type properties'), (fields, rest) => {
      const task = new Task({ ...rest, headers: fields });
      for (const text of [task.name, task.arguments, task.idOr(''), ...Object.values(task.facts)])
        expect(text).toBeTypeOf('string');
      expect(task.isAwaited).toBeTypeOf('boolean');
    }),
  );
  fc.assert(
    fc.property(some('pool autoscaler total pid'), fc.jsonValue(), (stats, queues) => {
      expect(poolOf(stats)?.size ?? 1).toBeGreaterThan(0);
      expect(startedIn(stats)).toBeGreaterThanOrEqual(0);
      expect(queueNames(queues)).toBeInstanceOf(Array);
    }),
  );
});

test('events of any order and content give no negative figure and no control character', () => {
  const value = fc.oneof(fc.jsonValue(), fc.nat(5), fc.constant('\x1b[2J'));
  const types = 'task-received task-started task-succeeded task-failed task-retried worker-online worker-heartbeat';
  const event = fc.tuple(
    fc.constantFrom(...types.split(' ')),
    some('name runtime exception traceback active processed freq timestamp sw_ver', value),
  );
  fc.assert(
    fc.property(fc.array(event), (events) => {
      const { roster, tasks, logs } = listen();
      for (const [at, [type, fields]] of events.entries()) {
        const whole = { type, hostname: 'a\x1b@b', pid: 7, uuid: 'id\x1b', ...fields };
        if (type.startsWith('task-')) tasks.take(whole, at * 1000);
        else roster.takeHeartbeat(whole, at * 1000);
      }
      for (const rate of roster.present.flatMap(({ rates }) => Object.values(rates)))
        expect(rate ?? 0).toBeGreaterThanOrEqual(0);
      expect(JSON.stringify([logs, tasks.classes(false), roster.present.map(({ id }) => id)])).not.toContain('u001b');
    }),
  );
});

test('nothing is kept of a task that has ended, and task names are bounded', () => {
  const { roster, tasks } = listen();
  for (let task = 0; task < 5000; task++)
    for (const type of ['task-received', 'task-started', 'task-succeeded'])
      tasks.take({ type, hostname: 'a@b', pid: 7, uuid: `${task}`, name: `task${task}`, runtime: 1 }, Date.now());
  const [{ running, names }] = roster.present;
  expect([running.size, names.size, tasks.classes(false).length]).toEqual([0, 0, 1001]);
});
