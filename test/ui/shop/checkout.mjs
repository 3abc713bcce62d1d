// The shop's BullMQ worker. It logs JSON lines, as pino does, and reads its release when it starts.
import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'bullmq6';

const release = readFileSync('release', 'utf8');

function log(level, { id, data }, msg) {
  const entry = { level, time: Date.now(), pid: process.pid, hostname: hostname(), msg };
  console.log(JSON.stringify({ ...entry, jobId: id, requestId: data.requestId }));
}

async function pay(job) {
  const { order, currency } = job.data;
  await sleep(job.name === 'RefundOrder' ? 300 : 40);
  if (release === 'bad' && currency !== 'EUR') throw new TypeError(`no exchange rate for ${currency}`);
  log(30, job, `${job.name === 'RefundOrder' ? 'refunded' : 'charged'} order ${order}`);
}

const worker = new Worker('payments', pay, { connection: { url: process.env.REDIS_URL }, concurrency: 4 });
worker.on('failed', (job, error) => log(50, job, `order ${job.data.order} failed: ${error.message}`));
process.once('SIGINT', () => worker.close().then(() => process.exit(0)));
