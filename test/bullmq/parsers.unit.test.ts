import fc from 'fast-check';
import { expect, test } from 'vitest';
import { JobTracker } from '../../src/systems/jobs/bullmq/attempts.ts';
import { parseBacktrace } from '../../src/systems/jobs/bullmq/jobs/detail.ts';
import { showId, storedId } from '../../src/systems/jobs/bullmq/jobs.ts';
import { parseMetaKey, queueKeys } from '../../src/systems/jobs/bullmq/keys.ts';
import { parseEvent } from '../../src/systems/jobs/bullmq/stream.ts';
import { parseClientList } from '../../src/systems/jobs/bullmq/workers.ts';
import { cleanName, cleanText } from '../../src/text/clean.ts';

const text = fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: 'binary-ascii' }));
const queueName = text.filter((name) => name !== '' && !name.includes(':'));
const word = fc.stringMatching(/^[a-z{}:=-]{1,12}$/).filter((value) => !value.includes(':w:'));

test('a meta key gives back its prefix and queue', () => {
  fc.assert(
    fc.property(text, queueName, (prefix, name) => {
      expect(parseMetaKey(`${prefix}:${name}:meta`)).toEqual(queueKeys(prefix, name));
    }),
  );
});

test('any id is shown as clean text that leads back to it', () => {
  fc.assert(
    fc.property(fc.constantFrom('', 'base64:'), text, (start, rest) => {
      const shown = showId(start + rest);
      expect([storedId(shown), cleanName(shown, 10_000)]).toEqual([start + rest, shown]);
    }),
  );
});

test('workers are picked from a client list by name and database', () => {
  fc.assert(
    fc.property(word, queueName, fc.option(word), text, (prefix, queue, name, noise) => {
      const own = `${prefix}:${Buffer.from(queue).toString('base64')}`;
      const line = (client, db) => `id=7 addr=[::1]:500 laddr=[::2]:6379 fd=8 name=${client} age=3 idle=0 db=${db}`;
      const list = [line(name ? `${own}:w:${name}` : own, 1), line(own, 11), line(`${own}:qe`, 1), line('', 1), noise];
      expect(parseClientList(list.join('\n'), 1, 'node', 5000)).toMatchObject([
        { queue: own, name, host: '::1', connectedAt: 2000 },
      ]);
    }),
  );
});

test('any stored stack trace gives clean lines', () => {
  fc.assert(
    fc.property(
      fc.oneof(
        text,
        fc.json(),
        fc.array(text).map((stacks) => JSON.stringify(stacks)),
      ),
      (stored) => {
        for (const line of parseBacktrace(stored)) expect(cleanText(line)).toBe(line);
      },
    ),
  );
});

test('each ending of an attempt is counted once, in any order', () => {
  const endings = {
    completed: [['completed', 'active']],
    failed: [['failed', 'active'], ['retries-exhausted']],
    retriedAtOnce: [['waiting', 'active']],
    retriedByVersion4: [['active'], ['waiting', 'failed']],
    broughtBackByHand: [['waiting', 'failed']],
    retriedLater: [['delayed'], ['waiting', 'delayed']],
    stalled: [['waiting', 'active'], ['stalled']],
    addedWithDelay: [['added'], ['delayed']],
  };
  fc.assert(
    fc.property(fc.array(fc.constantFrom(...Object.keys(endings))), (picked) => {
      const events = picked.flatMap((ending, id) =>
        endings[ending].map(([name, prev = '']) => parseEvent('1-0', ['event', name, 'jobId', `${id}`, 'prev', prev])),
      );
      const count = (start) => picked.filter((ending) => ending.startsWith(start)).length;
      const attempts = new JobTracker().follow(events);
      for (const kind of ['completed', 'failed', 'retried', 'stalled']) {
        expect(attempts.filter(({ ending }) => ending === kind)).toHaveLength(count(kind));
      }
    }),
  );
});
