import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { describeError } from '../errors.ts';
import { reporter } from '../reporter/index.ts';
import type { Reporter } from '../reporter/types.ts';
import { type Job, jobs } from './jobs.ts';
import { type ArgumentsOf, type DemoService, demoServices, type JobRequest } from './services.ts';

/* One worker of the demo: `demo-worker.js SERVICE PORT TIME`. Each line that it gets is a job. */

const service = process.argv[2] as DemoService;
const { concurrency } = demoServices[service];
const hive = reporter({ concurrency });
const work = hive.wrap(jobs[service] as Job<DemoService>);
const queue = connect({ host: '127.0.0.1', port: Number(process.argv[3]), noDelay: true });
const closed = new Promise((resolve) => queue.on('close', resolve));

function send(request: JobRequest): void {
  if (queue.writable) queue.write(`${JSON.stringify(request)}\n`);
}

async function run({ id, input }: { readonly id: string; readonly input: ArgumentsOf<DemoService> }): Promise<void> {
  const log: Reporter['log'] = (level, message, fields) =>
    hive.log(level, message, { ...fields, requestId: input.requestId });
  try {
    await work(id, input, log);
    send({ queue: service, ended: { id } });
  } catch (error) {
    log('error', `job ${id} failed: ${describeError(error)}`);
    send({ queue: service, ended: { id, error: describeError(error) } });
  }
}

for (let slot = 0; slot < concurrency; slot++) send({ queue: service });
createInterface({ input: queue })
  .on('error', (error) => hive.log('error', `lost the queue: ${describeError(error)}`))
  .on('line', (line) => void run(JSON.parse(line)));

// A job may be on its way to us, so the queue has the last word: it hangs up once we hold none.
hive.onDrain(() => {
  send({ queue: service, leaving: true });
  return closed;
});
