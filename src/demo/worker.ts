import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { describeError } from '../errors.ts';
import { reporter } from '../reporter/index.ts';
import { jobs } from './jobs.ts';
import { type DemoService, demoServices } from './services.ts';

/* One worker of the demo: `demo-worker.js SERVICE PORT TIME`. It asks for each job with a line, and gets its number. */

const service = process.argv[2] as DemoService;
const { concurrency } = demoServices[service];
const hive = reporter({ concurrency });
const work = hive.wrap(jobs[service]);
const queue = connect({ host: '127.0.0.1', port: Number(process.argv[3]), noDelay: true });
const closed = new Promise((resolve) => queue.on('close', resolve));

queue.write(`${service}\n`.repeat(concurrency));
createInterface({ input: queue })
  .on('error', (error) => hive.log('error', `lost the queue: ${describeError(error)}`))
  .on('line', async (id) => {
    await work(Number(id), hive.log).catch((error) => hive.log('error', `job ${id} failed: ${describeError(error)}`));
    if (queue.writable) queue.write(`${service}\n`);
  });

// A job may be on its way to us, so the queue has the last word.
hive.onDrain(() => {
  queue.end();
  return closed;
});
