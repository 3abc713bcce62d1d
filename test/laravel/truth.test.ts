import { createLaravelApp } from '../support/laravel.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { describeTruth, slots } from '../support/truth.ts';

describeTruth('Laravel on Redis', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  const app = createLaravelApp({ redisPort: server.port, prefix: '' });
  // Starting PHP for each job would take too long, so Laravel writes one payload of each kind.
  await app.push({ job: 'SendMail', ms: 7777 });
  await app.push({ job: 'ChargeCard', ms: 7777 });
  const payloads = await client.lrange('queues:default', 0, -1);
  await client.flushdb();
  for (let slot = 0; slot < slots; slot++) app.startWorker();
  let jobs = 0;
  return {
    sources: [server.url],
    submit({ ms, fails }) {
      const job = JSON.parse(payloads[Number(fails)].replace('i:7777;', `i:${ms};`));
      const payload = JSON.stringify({ ...job, id: `${++jobs}`, createdAt: Math.floor(Date.now() / 1000) });
      return client.multi().rpush('queues:default', payload).rpush('queues:default:notify', 1).exec();
    },
    gives: [],
  };
});
