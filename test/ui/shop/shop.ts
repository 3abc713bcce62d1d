import { appendFileSync, openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Queue } from 'bullmq6';
import { startPm2 } from '../../pm2/support.ts';
import { eventually, onCleanup, start, tempDir } from '../../support/processes.ts';
import { redisClient } from '../../support/redis.ts';
import { startRedis } from '../../support/servers.ts';
import { failedJob, jobPayload } from '../../support/sidekiq.ts';

const requestIdOf = (order) => `req-${(order * 2_654_435_761).toString(16).slice(-8)}`;

/** A shop as teams run one: BullMQ under pm2, two Sidekiq services that log to files, and one Redis. */
export async function startShop({ ordersPerSec = 8 } = {}) {
  const [redis, dir] = [await startRedis(), tempDir()];
  const client = redisClient(redis);
  const env = { REDIS_URL: redis.url };
  const deploy = (release) => writeFileSync(join(dir, 'release'), release);
  deploy('good');

  for (const [tag, queue] of Object.entries({ mailer: 'mail', reports: 'reports' })) {
    const log = openSync(join(dir, `${tag}.log`), 'a');
    const options = ['-r', join(import.meta.dirname, 'app.rb'), '-e', 'production', '-g', tag, '-q', queue, '-c', '5'];
    start('sidekiq', options, { env, stdio: ['ignore', log, log] });
  }
  const script = join(import.meta.dirname, 'checkout.mjs');
  const pm2 = await startPm2([{ name: 'checkout', script, cwd: dir, instances: 2, exec_mode: 'fork', env }]);

  const payments = new Queue('payments', {
    connection: { url: redis.url },
    defaultJobOptions: { removeOnComplete: 1000 },
  });
  onCleanup(() => payments.close());
  const push = (queue, jobs) =>
    client
      .multi()
      .sadd('queues', queue)
      .lpush(`queue:${queue}`, ...jobs.map(([name, ...args]) => JSON.stringify(jobPayload(name, args, { queue }))))
      .exec();
  let lastOrder = 88_000;
  const takeOrder = async () => {
    const order = ++lastOrder;
    const data = { order, currency: order % 3 ? 'EUR' : 'USD', requestId: requestIdOf(order) };
    await payments.add(order % 10 ? 'ChargeCard' : 'RefundOrder', data);
    await push('mail', [['ReceiptMail', order, data.requestId]]);
    if (order % 20 === 0) await push('reports', [['SalesReport', `batch-${order}`, 1]]);
  };
  const customers = setInterval(() => takeOrder().catch(() => {}), 1000 / ordersPerSec);
  onCleanup(() => clearInterval(customers));
  await eventually(async () => (await client.scard('processes')) === 2, 60_000);

  return {
    dir,
    client,
    pm2,
    payments,
    push,
    deploy,
    sources: [redis.url, `${pm2.url}?queues=checkout:payments`, `file://${dir}/*.log?ok=INFO: done&fail=INFO: fail`],

    /** Dead mail, with three kinds of error. */
    async failMail(counts) {
      const errors = [
        (order) => ['Net::ReadTimeout', `smtp-${order % 3}.example did not answer in ${5000 + order} ms`],
        (order) => ['Net::SMTPFatalError', `550 no mailbox customer${order}@example.com`],
        (order) => ['KeyError', `key not found: "locale" in order ${order}`],
      ];
      const jobs = counts.flatMap((count, kind) =>
        Array.from({ length: count }, (_, at) => {
          const order = 10_000 * (kind + 1) + at;
          const [name, message] = errors[kind](order);
          const fields = { queue: 'mail', args: [order, requestIdOf(order)], error_class: name, retry_count: 25 };
          return [Date.now() / 1000 - at, failedJob('ReceiptMail', message, fields)];
        }),
      );
      await client.zadd('dead', ...jobs.flat());
    },

    /** One error of the latest order, in the middle of so many dull lines. Gives its request id. */
    floodLogs(count) {
      const requestId = requestIdOf(lastOrder - 10);
      const line = (level, text) => `${new Date().toISOString()} pid=1 tid=web ${level}: ${text}\n`;
      const lines = Array.from({ length: count }, (_, at) =>
        at === count / 2
          ? line('ERROR', `ledger is out of balance by 12 cents request_id=${requestId}`)
          : line(at % 5 ? 'INFO' : 'ERROR', at % 5 ? `GET /products/${at} 200` : `cache miss for product ${at}`),
      );
      appendFileSync(join(dir, 'web.log'), lines.join(''));
      return requestId;
    },
  };
}
