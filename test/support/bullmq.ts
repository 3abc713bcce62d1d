import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as bullmq5 from 'bullmq5';
import * as bullmq6 from 'bullmq6';
import { jsonLines } from './cli.ts';
import { eventually, onCleanup, start, tempDir } from './processes.ts';

export const libraries = {
  get 4() {
    return createRequire(import.meta.url)('../bullmq/v4/index.cjs');
  },
  5: bullmq5,
  6: bullmq6,
};

const workerScript = fileURLToPath(new URL('bullmq-worker.mjs', import.meta.url));
/** Makes `Date.now()` wrong by CLOCK_SKEW_MS. */
const skewClock = 'data:text/javascript,const now=Date.now;Date.now=()=>now()+Number(process.env.CLOCK_SKEW_MS)';

/**
 * A queue of the real library on `server`, which is from startRedis or startCluster.
 *
 * A job's data says what the worker does with it: `ms` to take, `failTimes` attempts that throw `error`,
 * `postponeTimes`, `logs` to write with job.log(), and `returnBytes`.
 */
export async function createBullQueue(server, { major = 6, name = 'mail', prefix = 'bull', db = 0, ...options } = {}) {
  const cluster = Boolean(server.nodes);
  const { port } = server.nodes?.[0] ?? server;
  const connection = cluster ? server.client : { host: '127.0.0.1', port, db, retryStrategy: () => 100 };
  const queue = new libraries[major].Queue(name, { connection, prefix, ...options });
  queue.on('error', () => {});
  onCleanup(() => (cluster ? undefined : queue.disconnect()));
  await queue.waitUntilReady();
  await eventually(async () => (major === 4 ? (await queue.client).exists(queue.keys.meta) : queue.getVersion()));
  const runsFile = join(tempDir(), 'runs.jsonl');
  writeFileSync(runsFile, '');

  /** The words of a worker's command line. `worker` holds options of BullMQ's Worker. */
  function workerCommand(worker = {}) {
    const settings = { major, queue: name, port, cluster, db, runsFile, options: { prefix, ...worker } };
    return [process.execPath, workerScript, JSON.stringify(settings)];
  }

  /** Gives the new jobs' ids. `opts` holds BullMQ's job options. */
  async function add(count = 1, { job = 'send', opts = {}, ...data } = {}) {
    const jobs = await queue.addBulk(Array.from({ length: count }, () => ({ name: job, data, opts })));
    return jobs.map(({ id }) => id);
  }

  return {
    queue,
    name,
    workerCommand,
    add,
    async startWorker({ skewMs, ...worker } = {}) {
      const [node, ...args] = workerCommand(worker);
      const running = skewMs
        ? start(node, ['--import', skewClock, ...args], { env: { CLOCK_SKEW_MS: skewMs } })
        : start(node, args);
      await eventually(() => running.stdout.includes('ready'), 40_000);
      return running;
    },
    /** Adds jobs at a steady rate until `stop()`, which gives their ids. `job` is as for `add`, or gives that. */
    feed(perSec, job = {}) {
      const began = performance.now();
      const adding = [];
      const timer = setInterval(() => {
        while (adding.length < ((performance.now() - began) * perSec) / 1000) {
          // What falls due while the server is down is dropped, not sent in a burst afterwards.
          const spec = typeof job === 'function' ? job(adding.length) : job;
          adding.push(server.process?.child.signalCode ? [] : add(1, spec).catch(() => []));
        }
      }, 10);
      onCleanup(() => clearInterval(timer));
      return {
        async stop() {
          clearInterval(timer);
          return (await Promise.all(adding)).flat();
        },
      };
    },
    /** `{ id, event, pid }` for each attempt that reached `event`: start, done or failed. */
    runs(event = 'done') {
      return jsonLines(readFileSync(runsFile, 'utf8')).filter((run) => run.event === event);
    },
    /** Sorted, with an id once for each time its job succeeded. */
    doneIds() {
      return this.runs()
        .map((run) => run.id)
        .sort();
    },
  };
}

const fillQueue = `
local base, waiting, failed, now = 'bull:' .. ARGV[1] .. ':', tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
redis.call('HSET', base .. 'meta', 'version', 'bullmq:6.9.0', 'opts.maxLenEvents', 10000)
for id = 1, waiting + failed do
  redis.call('HSET', base .. id, 'name', 'send', 'data', '{"to":' .. id .. '}', 'opts', '{"attempts":0}', 'timestamp', now)
  if id <= failed then
    redis.call('HSET', base .. id, 'atm', 1, 'finishedOn', now, 'failedReason', 'timeout after ' .. id .. ' ms')
    redis.call('ZADD', base .. 'failed', now - id, id)
  else
    redis.call('LPUSH', base .. 'wait', id)
  end
  if id > waiting + failed - 2000 then
    redis.call('XADD', base .. 'events', now .. '-' .. id, 'event', id <= failed and 'failed' or 'waiting', 'jobId', id)
  end
end`;

/** Writes a queue as the library would have `agoMs` ago, many times faster. */
export function fillBullQueue(client, name, { waiting = 0, failed = 0, agoMs = 60_000 }) {
  return client.eval(fillQueue, 0, name, waiting, failed, Date.now() - agoMs);
}

/** 1,000 queues with a million jobs waiting and 100,000 failed, most of them in `mail`. */
export async function fillLargeFleet(client) {
  await fillBullQueue(client, 'mail', { waiting: 900_100, failed: 90_010 });
  for (let at = 1; at < 1000; at++) await fillBullQueue(client, `tenant-${at}`, { waiting: 100, failed: 10 });
}
