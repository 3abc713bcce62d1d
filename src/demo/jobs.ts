import { createHmac, randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { deflateSync } from 'node:zlib';
import type { Reporter } from '../reporter/types.ts';
import type { ArgumentsOf, DemoService } from './services.ts';

export type Job<Name extends DemoService> = (
  id: string,
  input: ArgumentsOf<Name>,
  log: Reporter['log'],
) => Promise<void>;

/** Works the CPU: draws a picture and compresses it. */
const thumbnails: Job<'thumbnails'> = async (id, { side }, log) => {
  if (side === 0) throw new RangeError(`photo-${id}.jpg has no pixels`);
  const pixels = new Uint8Array(side * side).map(
    (_, at) => 128 + 127 * Math.sin(Math.hypot(at % side, at / side) / (2 + (Number(id) % 9))),
  );
  log('info', `resized photo-${id}.jpg to ${side}x${side}`, { bytes: deflateSync(pixels).length });
};

const webhookTimeoutMs = 500;

/** Mostly waits, several jobs at once. A few run into their timeout, and a retry cures that. */
const webhooks: Job<'webhooks'> = async (id, { customer, event }, log) => {
  const signature = createHmac('sha256', 'demo').update(`${event} ${id}`).digest('hex').slice(0, 8);
  const answerMs = randomInt(40) === 0 ? randomInt(300, 600) : randomInt(20, 110);
  const begunAt = performance.now();
  await sleep(Math.min(answerMs, webhookTimeoutMs));
  const ms = Math.round(performance.now() - begunAt);
  if (answerMs > webhookTimeoutMs) throw new Error(`no answer from ${customer}.example after ${ms} ms`);
  if (ms > 300) log('warning', `slow delivery of ${event} ${id}`, { ms });
  else log('debug', `delivered ${event} ${id}`, { signature, ms });
};

const rates = { EUR: 1, GBP: 1.17, USD: 0.92 };
/** The bank changes its rates once, at the time that the demo gives its workers. */
const ratesChangeAt = Number(process.argv[4]);
const ratesLoadedAt = Date.now();

/** Has a bug: it loads its exchange rates at start and never again. So it starts failing, and a restart cures it. */
const payments: Job<'payments'> = async (id, { amount, currency }, log) => {
  await sleep(randomInt(30, 90));
  if (currency !== 'EUR' && ratesLoadedAt < ratesChangeAt && ratesChangeAt < Date.now())
    throw new Error(`the exchange rate for ${currency} has expired`);
  log('info', `charged order ${id}`, { amount, currency, euros: Number((amount * rates[currency]).toFixed(2)) });
};

/** Too slow for its queue, until there are two of it. */
const reports: Job<'reports'> = async (id, { pages }, log) => {
  let total = 0;
  for (let page = 0; page < pages; page++) {
    await sleep(35);
    for (let row = 0; row < 200; row++) total += randomInt(100);
  }
  log('info', `built sales report ${id}`, { rows: pages * 200, total });
};

export const jobs: { readonly [Name in DemoService]: Job<Name> } = { thumbnails, webhooks, payments, reports };
