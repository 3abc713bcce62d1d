// A real BullMQ worker. Its one argument is JSON: { major, queue, port, cluster, db, runsFile, options }.
import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const { major, queue, port, cluster, db, runsFile, options } = JSON.parse(process.argv[2]);
const { DelayedError, Worker } =
  major === 4 ? (await import('../bullmq/v4/index.cjs')).default : await import(`bullmq${major}`);

const server = { host: '127.0.0.1', port };
const connection = cluster
  ? new (await import('ioredis')).Cluster([server], { redisOptions: { protocol: 2 } })
  : { ...server, db, retryStrategy: () => 100 };

function record(job, event) {
  appendFileSync(runsFile, `${JSON.stringify({ id: job.id, event, pid: process.pid })}\n`);
}

async function work(job, token) {
  const { ms, failTimes = 0, error = 'card declined', postponeTimes = 0, logs = [], returnBytes } = job.data;
  record(job, 'start');
  for (const line of logs) await job.log(line);
  if (ms) await sleep(ms);
  // BullMQ 4 has one count, which rises as an attempt starts.
  const [started, made] =
    major === 4 ? [job.attemptsMade, job.attemptsMade - 1] : [job.attemptsStarted, job.attemptsMade];
  if (started <= postponeTimes) {
    await job.moveToDelayed(Date.now() + 300, token);
    throw new DelayedError();
  }
  if (made < failTimes) {
    record(job, 'failed');
    console.error(`ERROR ${job.name} ${job.id} failed: ${error}`);
    throw new Error(error);
  }
  record(job, 'done');
  console.log(`${job.name} ${job.id} done`);
  return returnBytes ? 'x'.repeat(returnBytes) : undefined;
}

const worker = new Worker(queue, work, { connection, ...options });
worker.on('error', () => {});
process.on('SIGTERM', () => worker.close().then(() => process.exit(0)));
await worker.waitUntilReady();
console.log('ready');
