// Whatever a keeper or a worker sends is read or refused with a reason, and leaves no control character or NaN behind.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { HivetopError } from '../../src/errors.ts';
import { localMachine } from '../../src/process/local-machine.ts';
import { Task } from '../../src/systems/jobs/celery/jobs/task.ts';
import { Roster } from '../../src/systems/jobs/celery/roster.ts';
import { TaskEvents } from '../../src/systems/jobs/celery/task-events.ts';
import { encodeFrame, FrameReader } from '../../src/systems/keepers/pm2/frames.ts';
import { parseSlots } from '../../src/systems/keepers/pm2/slots.ts';
import { parseEntry } from '../../src/systems/keepers/systemd/journal.ts';
import { parseUnits, properties } from '../../src/systems/keepers/systemd/units.ts';

const odd = fc.oneof(
  fc.jsonValue({ maxDepth: 1 }),
  fc.constantFrom('\x1b[2J', 'constructor', '__proto__', '', -1, 1e308, 2 ** 53 - 1, { toString: 1 }, [[]], [27, 1e9]),
);

/** The sample, with some of its values left out or replaced. */
const damaged = (sample) =>
  fc.oneof(
    { weight: 1, arbitrary: fc.option(odd, { nil: undefined }) },
    {
      weight: 5,
      arbitrary:
        sample?.constructor === Object
          ? fc.record(Object.fromEntries(Object.entries(sample).map(([key, value]) => [key, damaged(value)])))
          : fc.constant(sample),
    },
  );

function expectPrintable(...values) {
  expect(values.flat().filter((value) => Number.isNaN(value) || /[^\P{Cc}\n\t]/u.test(value))).toEqual([]);
}

function unlessRefused(read) {
  try {
    return read();
  } catch (error) {
    if (error instanceof HivetopError) return [];
    throw error;
  }
}

const context = { stopSignal: 2, toOurClock: (time) => time };

test("pm2's frames come whole however they are cut, and other bytes are refused", () => {
  const frames = fc.array(fc.array(fc.string({ unit: 'grapheme' }), { maxLength: 4 }));
  fc.assert(
    fc.property(frames, fc.integer({ min: 1, max: 40 }), fc.uint8Array(), (sent, step, junk) => {
      const [bytes, reader, read] = [Buffer.concat(sent.map(encodeFrame)), new FrameReader(), []];
      for (let at = 0; at < bytes.length; at += step) read.push(...reader.push(bytes.subarray(at, at + step)));
      expect(read.map((parts) => parts.map(String))).toEqual(sent);
      unlessRefused(() => reader.push(Buffer.of(0x10 + (step % 4), 0, 0, 0, ...junk)));
    }),
  );
});

test("pm2's list", () => {
  const pm2_env = {
    ...{ status: 'online', namespace: 'default', exec_interpreter: 'php', pm_exec_path: 'artisan' },
    ...{ args: ['queue:work', '--queue=a'], pm_uptime: 5, restart_time: 1, stop_exit_codes: [0], kill_timeout: 9 },
  };
  const entry = damaged({ pm_id: 0, name: 'mail', pid: 7, monit: { cpu: 1, memory: 2 }, pm2_env });
  fc.assert(
    fc.property(entry, (one) => {
      for (const slot of unlessRefused(() => parseSlots([one], context)))
        expectPrintable(slot.label, slot.program, slot.status, slot.pid, slot.startedAt, slot.restarts);
    }),
  );
});

test("systemctl's output", () => {
  const value = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constantFrom('a@1.service', 'active', '12', '1min 3s', 'Mon 2027-13-04 03:00:00 UTC', '9'.repeat(400), '\x1b'),
    fc.string().map((words) => `{ path=/bin/sh ; argv[]=/bin/kill -${words} $MAINPID ; ignore_errors=no }`),
  );
  const lines = fc.array(fc.tuple(fc.constantFrom(...properties.split(','), ''), value), { size: 'medium' });
  fc.assert(
    fc.property(lines, (pairs) => {
      const output = `Id=a.service\n${pairs.map((pair) => `${pair.join('=')}\n`).join('')}`;
      for (const unit of parseUnits(output, { ...context, stopSignal: undefined }))
        expectPrintable(unit.label, unit.result, unit.pid, unit.startedAt, unit.stopSignal, unit.stopTimeoutMs);
    }),
  );
});

test("the journal's entries", () => {
  const fields = damaged({ __CURSOR: 'c', __REALTIME_TIMESTAMP: '5', _PID: '1', UNIT: 'a', MESSAGE: 'text' });
  fc.assert(
    fc.property(fields, fc.constantFrom('system', 'user'), (value, scope) => {
      const entry = parseEntry(`${JSON.stringify(value)}`, scope);
      expect(typeof (entry?.message ?? '')).toBe('string');
      expectPrintable(entry?.unit, entry?.time, entry?.pid, entry?.invocation);
    }),
  );
});

test("Celery's tasks", () => {
  const envelope = damaged({
    body: btoa('[[1],{},{"chain":[1]}]'),
    'content-type': 'application/json',
    headers: { task: 'mail', id: 'a', eta: '2027-01-04T03:00', retries: 1, argsrepr: '([...],)', origin: 'b' },
    properties: { body_encoding: 'base64', priority: 3 },
  }).filter((value) => value?.constructor === Object);
  fc.assert(
    fc.property(envelope, (value) => {
      const task = new Task(value);
      expect([typeof task.arguments, typeof task.isAwaited]).toEqual(['string', 'boolean']);
      expectPrintable(task.name, task.eta, task.retries, task.idOr(''), Object.values(task.facts));
    }),
  );
});

test("Celery's events", () => {
  const types = ['received', 'started', 'succeeded', 'failed'].map((end) => `task-${end}`);
  const event = fc.record({
    type: fc.constantFrom(...types, 'worker-online', 'worker-heartbeat', 'worker-offline'),
    ...Object.fromEntries(
      Object.entries({
        ...{ hostname: 'shop@app', pid: 7, uuid: 'a', name: 'mail', runtime: 0.5, exception: 'E()', traceback: 'T' },
        ...{ active: 1, processed: 2, freq: 2, timestamp: 5, sw_ver: '5' },
      }).map(([key, value]) => [key, damaged(value)]),
    ),
  });
  fc.assert(
    fc.property(fc.array(event), (events) => {
      const roster = new Roster(new Map(), localMachine);
      const live = (entry) => expectPrintable(entry.service, entry.host, entry.message);
      const tasks = new TaskEvents(roster, { follower: () => ({ live }), serviceLabel: (name) => name });
      for (const [at, one] of events.entries()) {
        if (types.includes(one.type)) tasks.take(one, at * 2000);
        else roster.takeHeartbeat(one, at * 2000);
      }
      for (const worker of roster.present) expectPrintable(worker.id, worker.version, Object.values(worker.rates));
      for (const { name, meanMs } of tasks.classes(false)) expectPrintable(name, meanMs);
    }),
  );
});
