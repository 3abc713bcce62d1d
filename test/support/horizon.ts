import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createLaravelApp } from './laravel.ts';
import { eventually, start } from './processes.ts';
import { redisClient } from './redis.ts';
import { startRedis } from './servers.ts';

const supervisorDefaults = {
  connection: 'jobs',
  queue: ['default'],
  balance: false,
  maxProcesses: 2,
  tries: 1,
  timeout: 60,
  sleep: 0.2,
};

/**
 * A Laravel application with Horizon: the checkout that HORIZON_HOME names, or else the stand-in. `supervisors` holds
 * each one's options, as in config/horizon.php. It gets a Redis of its own, unless `server` is given.
 */
export async function createHorizonApp({
  server: given,
  supervisors = { 'supervisor-1': {} },
  prefix = 'shop_horizon:',
  queuePrefix = 'shop_database_',
} = {}) {
  const server = given ?? (await startRedis());
  const client = redisClient(server);
  const production = Object.fromEntries(
    Object.entries(supervisors).map(([name, options]) => [name, { ...supervisorDefaults, ...options }]),
  );
  const horizon = {
    home: process.env.HORIZON_HOME,
    prefix,
    defaults: {},
    environments: { production },
    metrics: { snapshot_lock: 31 },
  };
  const app = createLaravelApp({ redisPort: server.port, prefix: queuePrefix, config: { horizon } });
  const artisan = (words, env) => start('php', ['artisan', ...words], { cwd: app.dir, env });

  /** Waits until so many masters have all their supervisors, and those their workers. */
  const awaitMasters = (count = 1) =>
    eventually(async () => {
      const names = await client.zrange(`${prefix}supervisors`, 0, '-1');
      const pools = await Promise.all(names.map((name) => client.hget(`${prefix}supervisor:${name}`, 'processes')));
      return pools.filter((text) => /:[1-9]/.test(text)).length >= count * Object.keys(production).length;
    }, 60_000);

  return {
    ...app,
    server,
    client,
    url: server.url,
    command: ['php', join(app.dir, 'artisan'), 'horizon'],
    awaitMasters,
    /** `host` stands for the host's name in the master's. */
    async startMaster(host = '') {
      const before = await client.zcard(`${prefix}masters`);
      const master = artisan(['horizon'], { HORIZON_HOST: host });
      await awaitMasters(before + 1);
      return master;
    },
    async snapshot() {
      await client.del(`${prefix}metrics:snapshot`);
      const php = artisan(['horizon:snapshot']);
      if ((await php.exited) !== 0) throw new Error(`artisan failed: ${php.stdout}${php.stderr}`);
    },
    /** PHP that every process started from now on runs at its boot. */
    deploy: (code) => writeFileSync(join(app.dir, 'deploy.php'), `<?php ${code}`),
    /** Starting PHP for each job would take too long, so this queues copies of payloads that Laravel has written. */
    async producer() {
      for (const job of ['SendMail', 'ChargeCard']) await app.push({ job, queue: 'templates', ms: 7777 });
      const list = `${queuePrefix}queues:templates`;
      const templates = (await client.lrange(list, 0, -1)).map((text) => JSON.parse(text));
      const ids = templates.map(({ uuid }) => uuid);
      await client.del(list, `${list}:notify`, ...ids.map((id) => prefix + id));
      await client.zrem(`${prefix}pending_jobs`, ids);
      return ({ ms = 0, fails = false, queue = 'default' } = {}) => {
        const [template, id, now] = [templates[Number(fails)], randomUUID(), Date.now() / 1000];
        const payload = JSON.stringify({ ...template, id, uuid: id, pushedAt: String(now) }).replace(
          'i:7777;',
          `i:${ms};`,
        );
        return client
          .multi()
          .hset(prefix + id, { id, queue, name: template.displayName, status: 'pending' })
          .zadd(`${prefix}pending_jobs`, -now, id)
          .rpush(`${queuePrefix}queues:${queue}`, payload)
          .rpush(`${queuePrefix}queues:${queue}:notify`, 1)
          .exec();
      };
    },
  };
}
