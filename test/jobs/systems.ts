import { connectBeanstalkd, startBeanstalkd } from '../support/beanstalkd.ts';
import { createBullQueue } from '../support/bullmq.ts';
import { hivetop, jsonLines, startHivetop } from '../support/cli.ts';
import { createHorizonApp } from '../support/horizon.ts';
import { createLaravelApp } from '../support/laravel.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { jobPayload, sidekiqApp } from '../support/sidekiq.ts';

/*
 * One queue, "mail", on each job system with its real workers. A job is known by a tag in its arguments, beside a
 * secret. `add(set, tags)` puts jobs in a set, `work()` starts a worker, and `ran()` gives the tags that ran.
 */

export const secret = 'private-argument';

async function sidekiq() {
  const server = await startRedis();
  const app = sidekiqApp(server);
  await app.client.sadd('queues', 'mail');
  return {
    server,
    client: app.client,
    async add(set, tags) {
      const failure = { error_class: 'Timeout', error_message: 'no answer', retry_count: 3 };
      const fields = { queue: 'mail', ...(set === 'failed' && failure) };
      const jobs = tags.map((tag) => JSON.stringify(jobPayload('WorkJob', [tag, 0.001, { secret }], fields)));
      const score = Math.floor(Date.now() / 1000) + (set === 'failed' ? 0 : 3600);
      if (set === 'waiting') await app.client.lpush('queue:mail', jobs);
      else
        await app.client.zadd(
          set === 'failed' ? 'dead' : 'schedule',
          jobs.flatMap((job) => [score, job]),
        );
    },
    work: () => app.start({ queues: ['mail'], concurrency: 2 }),
    ran: () => app.ledger().map(String),
  };
}

async function bullmq(major) {
  const server = await startRedis();
  const mail = await createBullQueue(server, { major });
  const client = redisClient(server);
  return {
    server,
    client,
    async add(set, tags) {
      const opts = (tag) => ({ jobId: `job-${tag}`, delay: set === 'waiting' ? 0 : 3_600_000 });
      await mail.queue.addBulk(tags.map((tag) => ({ name: 'send', data: { tag, secret, ms: 1 }, opts: opts(tag) })));
      if (set !== 'failed') return;
      const failing = client.pipeline();
      for (const id of tags.map((tag) => `job-${tag}`)) {
        failing.zrem('bull:mail:delayed', id).zadd('bull:mail:failed', Date.now(), id);
        failing.hset(`bull:mail:${id}`, { failedReason: 'no answer', atm: 1, finishedOn: Date.now(), delay: 0 });
      }
      await failing.exec();
    },
    work: () => mail.startWorker(),
    ran: () => mail.doneIds().map((id) => id.slice(4)),
  };
}

/** Laravel makes the first payload, and the rest are copies with their own tags, which is far quicker. */
async function laravelPayloads(app, readFirst) {
  await app.push({ queue: 'model' });
  const model = await readFirst();
  return (tag) =>
    model
      .replace('s:5:\\"job-1\\"', `s:${String(tag).length}:\\"${tag}\\"`)
      .replace(/"uuid":"[^"]+"/, `"uuid":"uuid-${tag}"`);
}

async function laravel() {
  const server = await startRedis();
  const client = redisClient(server);
  const app = createLaravelApp({ redisPort: server.port, prefix: 'shop_' });
  const payload = await laravelPayloads(app, () => client.lpop('shop_queues:model'));
  await client.flushall();
  return {
    server,
    client,
    lacksFailed: true,
    async add(set, tags) {
      const dueAt = Math.floor(Date.now() / 1000) + 3600;
      if (set === 'delayed')
        return client.zadd(
          'shop_queues:mail:delayed',
          tags.flatMap((tag) => [dueAt, payload(tag)]),
        );
      await client
        .multi()
        .rpush('shop_queues:mail', tags.map(payload))
        .rpush(
          'shop_queues:mail:notify',
          tags.map(() => 1),
        )
        .exec();
    },
    work: () => app.startWorker({ queue: 'mail' }),
    ran: () => app.runs().map(({ id }) => id),
  };
}

async function horizon() {
  const app = await createHorizonApp({ supervisors: { mailer: { queue: ['mail'], maxProcesses: 1 } } });
  const { server, client } = app;
  const payload = await laravelPayloads(app, () => client.lpop('shop_database_queues:model'));
  await client.flushall();
  const list = 'shop_database_queues:mail';
  return {
    server,
    client,
    async add(set, tags) {
      const [batch, now] = [client.multi(), Date.now() / 1000];
      for (const tag of tags) {
        const [id, status] = [`uuid-${tag}`, set === 'failed' ? set : 'pending'];
        const exception = set === 'failed' ? 'Timeout: no answer' : '';
        batch.hset(`shop_horizon:${id}`, { id, queue: 'mail', name: 'Send', status, payload: payload(tag), exception });
        batch.zadd(`shop_horizon:${set === 'failed' ? set : 'recent'}_jobs`, -now, id);
        if (set === 'delayed') batch.zadd(`${list}:delayed`, now + 3600, payload(tag));
        if (set === 'waiting') batch.rpush(list, payload(tag)).rpush(`${list}:notify`, 1);
      }
      await batch.exec();
    },
    work: () => app.startMaster(),
    ran: () => app.runs().map(({ id }) => id),
  };
}

async function beanstalkd() {
  const server = await startBeanstalkd();
  const client = await connectBeanstalkd(server.port);
  const app = createLaravelApp({ beanstalkPort: server.port });
  const payload = await laravelPayloads(app, async () => (await client.send('peek 1')).body);
  await client.send('delete 1');
  const put = (set, body) =>
    set === 'failed' ? client.bury('mail', body) : client.put('mail', body, { delaySec: set === 'delayed' ? 3600 : 0 });
  return {
    server,
    client,
    add: (set, tags) => Promise.all(tags.map((tag) => put(set, payload(tag)))),
    // A job is buried by reserving it, which Laravel counts as a try.
    work: () => app.startWorker({ queue: 'mail', args: ['--tries=2'] }),
    ran: () => app.runs().map(({ id }) => id),
  };
}

const starters = {
  Sidekiq: sidekiq,
  'BullMQ 5': () => bullmq(5),
  'BullMQ 6': () => bullmq(6),
  Laravel: laravel,
  Horizon: horizon,
  Beanstalkd: beanstalkd,
};

export const systemNames = Object.keys(starters);

/** Tags are numbers of six digits, and `tagged(pattern)` is a regex for the arguments of those that match. */
export const tags = (first, count) => Array.from({ length: count }, (_, at) => 700_000 + first + at);
export const tagged = (pattern) => `\\b(?=7\\d{5}\\b)${pattern}\\b`;

export async function startSystem(name) {
  const system = await starters[name]();
  const words = (verb, ...args) => ['queue', verb, system.server.url, ...args.map(String)];
  const list = async (verb, ...args) => JSON.parse((await hivetop(words(verb, '--json', ...args))).stdout);
  return {
    ...system,
    words,
    list,
    tagsIn: async (verb, ...args) =>
      (await list(verb, ...args)).map((job) => Number(/\b7\d{5}\b/.exec(job.arguments)[0])),
    /** Runs a write, and gives its last event too. */
    async act(verb, ...args) {
      const run = await hivetop(words(verb, '--yes', '--json', ...args));
      return { ...run, last: jsonLines(run.stdout).at(-1) };
    },
    begin: (verb, args, { url } = system.server) =>
      startHivetop(['queue', verb, url, '--yes', '--json', ...args.map(String)]),
  };
}
