import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readCommand } from '../../src/systems/profiles/command.ts';

test.each([
  ['php /srv/artisan queue:work', 'Laravel', 'TERM'],
  ['php8.3 -d memory_limit=-1 artisan horizon', 'Horizon', 'TERM'],
  ['bundle exec sidekiq -e production', 'Sidekiq', 'TERM'],
  ['sidekiq 7.3.9 shop [2 of 5 busy]', 'Sidekiq', 'TERM'],
  ['/bin/bash -lc "cd /srv && RAILS_ENV=production bundle exec sidekiq"', 'Sidekiq', 'TERM'],
  ['/srv/venv/bin/python3 /srv/venv/bin/celery -A shop worker', 'Celery', 'TERM'],
  ['[celeryd: celery@a:MainProcess] -active- (worker)', 'Celery', 'TERM'],
  ['rq worker high', 'RQ', 'TERM'],
  ['python manage.py rqworker high', 'RQ', 'TERM'],
  ['env QUEUE=mail bundle exec rake environment resque:work', 'Resque', 'QUIT'],
  ['resque-2.6.0: Waiting for mail', 'Resque', 'QUIT'],
  ['huey_consumer.py shop.huey', 'Huey', 'INT'],
  ['python -m dramatiq shop', 'Dramatiq', 'TERM'],
  ['php artisan queue:work --once', 'Laravel', undefined],
  ['celery -A shop beat', undefined, undefined],
  ['tail -f sidekiq', undefined, undefined],
  ['node worker.js --like sidekiq', undefined, undefined],
])('%s is %s, and drains on %s', (line, framework, signal) => {
  const { profile } = readCommand(line);
  expect([profile?.framework, profile?.drain?.signal]).toEqual([framework, signal]);
});

test.each([
  ['queue:work --queue=high,mail', ['high', 'mail'], undefined],
  ['queue:work --tries 3 redis --queue mail', ['mail'], 'laravel'],
  ['queue:listen beanstalkd --queue=$Q,mail', ['mail'], 'beanstalkd'],
  ['queue:work', [], undefined],
  ['queue:work sqs --queue=default', [], undefined],
])('the queues of %s', (words, queues, queueSystem) => {
  const { profile } = readCommand(`php artisan ${words}`);
  expect([profile.queues, profile.queueSystem]).toEqual([queues, queueSystem]);
});

test("Sidekiq's own time limit is read, and its title says when it has drained", () => {
  const { limitSec, quiet } = readCommand('sidekiq -t 90').profile.drain;
  expect(limitSec).toBe(90);
  const titles = ['[0 of 5 busy] stopping', '[10 of 10 busy] stopping', '[0 of 5 busy]'];
  expect(titles.map((title) => quiet.doneTitle.test(`sidekiq 6.4.1 shop ${title}`))).toEqual([true, false, false]);
});

test('no argument is ever kept', () => {
  const anyText = fc.string({ unit: 'binary' });
  fc.assert(
    fc.property(anyText, anyText, (before, after) => {
      expect(JSON.stringify(readCommand(`worker ${before}s3cret${after}`))).not.toContain('s3cret');
    }),
  );
});
