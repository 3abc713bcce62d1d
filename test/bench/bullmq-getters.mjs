// The peer: what a dashboard built on BullMQ's own getters does. Arguments: top, failed or watch; port; optionally a queue.
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq6';
import { Redis } from 'ioredis';

const [work, port, only] = process.argv.slice(2);
const connection = new Redis({ maxRetriesPerRequest: null, host: '127.0.0.1', port: Number(port) });
// The library cannot list queues, so they are found by their keys.
const metaKeys = only
  ? [`bull:${only}:meta`]
  : await connection.scanStream({ match: 'bull:*:meta', count: 1000 }).toArray();
const names = metaKeys.flat().map((key) => key.split(':')[1]);
const queues = names.map((name) => new Queue(name, { connection, skipMetasUpdate: true }));

async function describe(queue) {
  const [counts, paused, workers, [next]] = await Promise.all([
    queue.getJobCounts(),
    queue.isPaused(),
    queue.getWorkersCount(),
    queue.getWaiting(0, 0),
  ]);
  return { name: queue.name, ...counts, paused, workers, oldestWaitSec: next && (Date.now() - next.timestamp) / 1000 };
}

async function failed(queue) {
  const jobs = await queue.getFailed(0, 999);
  return jobs.map(({ id, name, failedReason, finishedOn, attemptsMade }) => [
    id,
    name,
    failedReason,
    finishedOn,
    attemptsMade,
  ]);
}

while (work === 'watch') {
  await Promise.all(queues.map(describe));
  await sleep(1000);
}
console.log(JSON.stringify(await Promise.all(queues.map(work === 'top' ? describe : failed))));
connection.disconnect();
