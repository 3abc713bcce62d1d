// A small BullMQ application for the pictures of queues. Its one argument is the port of a local Redis.
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq6';

const connection = { host: '127.0.0.1', port: Number(process.argv[2]) };

// The pictures must not show where the checkout is.
Error.prepareStackTrace = (error, frames) =>
  [
    error,
    ...frames.map((frame) => `    at ${frame}`.replace(/(file:\/\/)?\/\S*\/(node_modules|screenshots)\//, '')),
  ].join('\n');

async function chargeCard({ order, amount }) {
  await sleep(40);
  if (order % 9 === 0) throw new Error(`gateway timeout after ${400 + (order % 70)} ms`);
  if (order % 31 === 0) throw new Error(`card declined: insufficient funds for ${amount} EUR`);
}

async function refundOrder({ order }) {
  await sleep(40);
  if (order % 7 === 0) throw new RangeError(`order ${order} has already been refunded`);
}

async function pay(job) {
  await job.log(`calling the gateway for order ${job.data.order}`);
  await (job.name === 'RefundOrder' ? refundOrder(job.data) : chargeCard(job.data));
}

async function buildReport(job) {
  for (let percent = 0; percent < 100; percent += 5) {
    await job.updateProgress(percent);
    await sleep(1000 + (job.data.order % 7) * 500);
  }
}

const queues = {
  payments: { perSec: 14, concurrency: 4, work: pay, nameOf: (order) => (order % 5 ? 'ChargeCard' : 'RefundOrder') },
  emails: { perSec: 30, concurrency: 4, work: () => sleep(30) },
  exports: { perSec: 6, concurrency: 1, work: () => sleep(400) },
  'search-index': { perSec: 2, backlog: 2400, concurrency: 2, work: () => sleep(70) },
  reports: { perSec: 0.1, backlog: 3, concurrency: 4, work: buildReport, nameOf: () => 'BuildReport' },
  newsletters: { perSec: 1, backlog: 180, concurrency: 1, work: () => sleep(50), isPaused: true },
};

let lastOrder = 88_200;

for (const [name, { perSec, backlog = 0, concurrency, work, nameOf = () => name, isPaused }] of Object.entries(
  queues,
)) {
  const queue = new Queue(name, { connection, defaultJobOptions: { removeOnComplete: true } });
  const job = (order = ++lastOrder) => ({
    name: nameOf(order),
    data: { order, amount: (order % 997) / 4, currency: 'EUR', customer: { id: order % 4099, country: 'NL' } },
  });
  if (isPaused) await queue.pause();
  await queue.addBulk(Array.from({ length: backlog }, () => job()));
  new Worker(name, work, { connection, concurrency });
  setInterval(() => queue.addBulk([job()]), 1000 / perSec);
}
console.log('ready');
