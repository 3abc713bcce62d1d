import { createHmac, randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { deflateSync } from 'node:zlib';
import type { Reporter } from '../reporter/types.ts';
import type { DemoService } from './services.ts';

type Job = (id: number, log: Reporter['log']) => Promise<void>;

function pick<T>(choices: readonly T[]): T {
  return choices[randomInt(choices.length)] as T;
}

/** Works the CPU: draws a picture and compresses it. */
const thumbnails: Job = async (id, log) => {
  const side = pick([96, 128, 192]);
  const pixels = new Uint8Array(side * side).map(
    (_, at) => 128 + 127 * Math.sin(Math.hypot(at % side, at / side) / (2 + (id % 9))),
  );
  log('info', `resized photo-${id}.jpg to ${side}x${side}`, { bytes: deflateSync(pixels).length });
};

/** Mostly waits, several jobs at once. */
const webhooks: Job = async (id, log) => {
  const event = pick(['order.created', 'order.shipped', 'invoice.paid', 'user.updated']);
  const signature = createHmac('sha256', 'demo').update(`${event} ${id}`).digest('hex').slice(0, 8);
  const begunAt = performance.now();
  await sleep(randomInt(40) === 0 ? randomInt(300, 600) : randomInt(20, 110));
  const ms = Math.round(performance.now() - begunAt);
  if (ms > 300) log('warning', `slow delivery of ${event} ${id}`, { ms });
  else log('debug', `delivered ${event} ${id}`, { signature, ms });
};

const rates = { EUR: 1, GBP: 1.17, USD: 0.92 };
/** The bank changes its rates once, at the time that the demo gives its workers. */
const ratesChangeAt = Number(process.argv[4]);
const ratesLoadedAt = Date.now();

/** Has a bug: it loads its exchange rates at start and never again. So it starts failing, and a restart cures it. */
const payments: Job = async (id, log) => {
  const currency = pick(['EUR', 'EUR', 'EUR', 'GBP', 'USD'] as const);
  const amount = randomInt(500, 20_000) / 100;
  await sleep(randomInt(30, 90));
  if (currency !== 'EUR' && ratesLoadedAt < ratesChangeAt && ratesChangeAt < Date.now())
    throw new Error(`the exchange rate for ${currency} has expired`);
  log('info', `charged order ${id}`, { amount, currency, euros: Number((amount * rates[currency]).toFixed(2)) });
};

/** Too slow for its queue, until there are two of it. */
const reports: Job = async (id, log) => {
  const pages = randomInt(6, 14);
  let total = 0;
  for (let page = 0; page < pages; page++) {
    await sleep(35);
    for (let row = 0; row < 200; row++) total += randomInt(100);
  }
  log('info', `built sales report ${id}`, { rows: pages * 200, total });
};

export const jobs: Readonly<Record<DemoService, Job>> = { thumbnails, webhooks, payments, reports };
