import { deflateSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { asTime, forPromotion, forRetry, glance, Payload } from '../../src/systems/jobs/sidekiq/payload.ts';
import { hashFields, parseHeartbeat, parseWork } from '../../src/systems/jobs/sidekiq/process.ts';
import { members } from '../../src/text/json-spans.ts';

const payload = (fields) => new Payload(JSON.stringify(fields));
const trickyKey = fc.oneof(
  fc.constantFrom('jid', 'queue', 'retry_count', 'enqueued_at', 'failed_at', 'retried_at'),
  fc.string(),
);
const trickyArgs = fc.array(fc.oneof(fc.jsonValue(), fc.dictionary(trickyKey, fc.jsonValue({ maxDepth: 1 }))));
const recordOf = (keys, value) => fc.dictionary(fc.constantFrom(...keys), value);
const reparsed = (value) => JSON.parse(JSON.stringify(value));

test('spans cover exactly the members, however the text is spaced', () => {
  fc.assert(
    fc.property(fc.dictionary(fc.string(), fc.jsonValue()), fc.constantFrom('', ' ', '\t'), (object, indent) => {
      const text = ` ${JSON.stringify(object, null, indent)}\n`;
      const found = members(text).map(({ key, start, end }) => [key, JSON.parse(text.slice(start, end))]);
      expect(found).toEqual(Object.entries(reparsed(object)));
    }),
  );
});

test('a glance agrees with parsing, whatever the arguments hold', () => {
  fc.assert(
    fc.property(trickyArgs, fc.string({ unit: 'grapheme' }), fc.boolean(), (args, queue, wasRetried) => {
      const text = JSON.stringify({
        args,
        jid: 'j',
        queue,
        failed_at: 1.7e9,
        retried_at: wasRetried ? 1.8e12 : undefined,
      });
      expect(glance(text)).toEqual({ jid: 'j', queue, failedAt: wasRetried ? 1.8e12 : 1.7e12 });
    }),
  );
  expect(glance('{"args":[{"retried_at":5}],"jid":"j","queue":"q","failed_at":1700000000.5}').failedAt).toBe(
    1_700_000_000_500,
  );
});

test('a retry changes its two fields and no other byte', () => {
  fc.assert(
    fc.property(trickyArgs, fc.uint8Array({ min: 128 }), (args, raw) => {
      const job = (count, time) =>
        Buffer.concat([
          Buffer.from(
            `{"args":${JSON.stringify(args)}, "big":[12345678901234567890,1.0,[]],"retry_count" : ${count},"raw":"`,
          ),
          raw,
          Buffer.from(`","enqueued_at":${time}}`),
        ]);
      const retried = (...fields) => forRetry(job(...fields), 1.8e12).toString('latin1');
      expect(retried(3, '1700000000.25')).toBe(job(2, '1800000000.000').toString('latin1'));
      expect(retried(0, '1700000000250')).toBe(job(-1, '1800000000000').toString('latin1'));
    }),
  );
});

test('a promotion stamps the start of the wait in the unit of the job', () => {
  const promoted = (text) => forPromotion(Buffer.from(text), 1.8e12).toString();
  expect(promoted('{"created_at":1700000000.5,"a":1.0}')).toBe(
    '{"created_at":1700000000.5,"a":1.0,"enqueued_at":1800000000.000}',
  );
  expect(promoted('{"enqueued_at":5,"created_at":1700000000500}')).toBe(
    '{"enqueued_at":1800000000000,"created_at":1700000000500}',
  );
});

test('nothing from the wire makes a reader throw or lets an escape through', () => {
  const value = fc.oneof(fc.jsonValue(), fc.constant('\x1b[2Jx'), fc.double());
  const names =
    'class wrapped display_class args jid error_class error_message error_backtrace retry_count created_at failed_at tags retry encrypt';
  const job = fc.oneof(fc.string({ unit: 'binary' }), recordOf(names.split(' '), value).map(JSON.stringify));
  const info = recordOf(['pid', 'tag', 'queues', 'capsules', 'started_at', 'version'], value).map(JSON.stringify);
  fc.assert(
    fc.property(job, info, recordOf(hashFields.slice(2), fc.string()), (text, about, hash) => {
      const beat = parseHeartbeat('id', { ...hash, info: about, beat: '1800000000.5' }, { ttlMs: 59_000, now: 1.8e12 });
      for (const read of [new Payload(text), parseWork(text, beat).payload]) {
        const shown = [read.id, read.name, read.error, read.backtrace, Object.values(read.facts)];
        expect(shown.flat().join()).not.toContain('\x1b');
      }
    }),
  );
});

test('times are seconds or milliseconds by their size', () => {
  expect([1_800_000_000.5, 1_800_000_000_500, 'soon'].map(asTime)).toEqual([
    1_800_000_000_500,
    1_800_000_000_500,
    null,
  ]);
});

test('ActiveJob, mailers and encrypted arguments show as the application knows them', () => {
  const wrap = (name, given) => ({
    class: 'Sidekiq::ActiveJob::Wrapper',
    wrapped: name,
    args: [{ job_class: name, arguments: given }],
  });
  expect(payload(wrap('ChargeJob', [7]))).toMatchObject({ name: 'ChargeJob', arguments: '[7]' });
  expect(payload(wrap('ActionMailer::MailDeliveryJob', ['UserMailer', 'welcome'])).name).toBe('UserMailer#welcome');
  expect(payload({ ...wrap('ChargeJob', []), display_class: 'Charge' }).name).toBe('Charge');
  expect(payload({ args: [1, 'secret'], encrypt: true }).arguments).toBe('[1,(encrypted)]');
});

test('backtraces come packed, as an array or as text', () => {
  const packed = `${deflateSync('["a.rb:1","b.rb:2"]').toString('base64')}\n`;
  for (const stored of [packed, ['a.rb:1', 'b.rb:2'], 'a.rb:1\nb.rb:2']) {
    expect(payload({ error_backtrace: stored }).backtrace).toEqual(['a.rb:1', 'b.rb:2']);
  }
});
