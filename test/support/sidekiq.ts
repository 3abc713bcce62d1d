import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { eventually, onCleanup, start, tempDir } from './processes.ts';
import { redisClient } from './redis.ts';

const appFile = fileURLToPath(new URL('./sidekiq-app.rb', import.meta.url));

/** Debian's Sidekiq, unless SIDEKIQ_BIN names the launcher of another version. */
const sidekiqBin = process.env.SIDEKIQ_BIN ?? 'sidekiq';

export function jobPayload(name, args = [], fields = {}) {
  const now = Date.now() / 1000;
  const jid = randomBytes(12).toString('hex');
  return { class: name, args, queue: 'default', jid, retry: true, created_at: now, enqueued_at: now, ...fields };
}

/**
 * A real Sidekiq application on a Redis from `startRedis`. Its jobs are WorkJob(id, seconds), which
 * writes to a ledger, and FailJob(message). Give `command()` and `env` to a supervisor, or call `start`.
 */
export function sidekiqApp(redis) {
  const dir = tempDir();
  const [ledgerFile, deployFile] = [join(dir, 'ledger'), join(dir, 'deploy')];
  writeFileSync(ledgerFile, '');
  const client = redisClient(redis);
  const app = {
    client,
    env: { REDIS_URL: redis.url, LEDGER_FILE: ledgerFile, DEPLOY_FILE: deployFile },

    command({ tag = 'shop', concurrency = 5, queues = ['default'] } = {}) {
      const options = ['-r', appFile, '-e', 'production', '-g', tag, '-c', String(concurrency)];
      return [sidekiqBin, ...options, ...queues.flatMap((queue) => ['-q', queue])];
    },

    /** Resolves after the first heartbeat. With `respawn`, a shell loop starts a new process for each that ends. */
    async start({ respawn = false, ...options } = {}) {
      const loop = ['sh', '-c', 'while :; do "$@"; sleep 0.2; done', 'sh'];
      const [command, ...args] = [...(respawn ? loop : []), ...app.command(options)];
      const worker = start(command, args, { env: app.env });
      await eventually(async () => {
        const pid = respawn ? Number(/pid=(\d+)/.exec(worker.stdout)?.[1]) : worker.pid;
        return (await app.processes()).some((found) => found.pid === pid);
      }, 40_000);
      return worker;
    },

    /** The processes that are registered now, as Sidekiq describes them. */
    async processes() {
      const hashes = await Promise.all((await client.smembers('processes')).map((id) => client.hgetall(id)));
      return hashes
        .filter((hash) => hash.info)
        .map(({ info, quiet, busy }) => ({ ...JSON.parse(info), quiet: quiet === 'true', busy: Number(busy) }));
    },

    async push(name, args = [], fields = {}) {
      const job = jobPayload(name, args, fields);
      await client.multi().sadd('queues', job.queue).lpush(`queue:${job.queue}`, JSON.stringify(job)).exec();
      return job;
    },

    /** Pushes WorkJobs numbered from 0 at a steady pace. `stop()` gives how many there were. */
    feed(perSec, { seconds = 0, queue = 'default' } = {}) {
      const began = performance.now();
      const pushes = [];
      const timer = setInterval(() => {
        while (pushes.length < ((performance.now() - began) * perSec) / 1000) {
          pushes.push(app.push('WorkJob', [pushes.length, seconds], { queue }));
        }
      }, 20);
      onCleanup(() => clearInterval(timer));
      return {
        async stop() {
          clearInterval(timer);
          return (await Promise.all(pushes)).length;
        },
      };
    },

    /** The ids of the WorkJobs that reached `event` (start or done), in rising order. */
    ledger(event = 'done') {
      const lines = readFileSync(ledgerFile, 'utf8')
        .split('\n')
        .map((line) => line.split(' '));
      return lines
        .filter(([word]) => word === event)
        .map(([, id]) => Number(id))
        .sort((a, b) => a - b);
    },

    /** Processes that start from now on `crash` after three seconds, `fail` every job, or are `good`. */
    deploy: (kind) => writeFileSync(deployFile, kind),
  };
  return app;
}
