import { once } from 'node:events';
import { createServer } from 'node:net';
import { onCleanup } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { describeTruth, slots } from '../support/truth.ts';
import { startRun } from './support.ts';

const reporterFile = new URL('../../dist/reporter.js', import.meta.url).href;

/** Runs the jobs that it is sent as JSON lines, `slots` at a time. */
const worker = (port) => `
  import { connect } from 'node:net';
  import { createInterface } from 'node:readline';
  import { setTimeout as sleep } from 'node:timers/promises';
  import { reporter } from '${reporterFile}';
  const run = reporter({ concurrency: ${slots} }).wrap(async ({ ms, fails }) => {
    await sleep(ms);
    if (fails) throw new Error('declined');
  });
  const jobs = createInterface({ input: connect(${port}, '127.0.0.1') })[Symbol.asyncIterator]();
  for (let slot = 0; slot < ${slots}; slot++) {
    (async () => {
      for (let job; !(job = await jobs.next()).done; ) await run(JSON.parse(job.value)).catch(() => {});
    })();
  }`;

describeTruth('a worker with the reporter', async () => {
  const { url } = await startRedis();
  const queue = createServer({ noDelay: true }).listen(0, '127.0.0.1');
  await once(queue, 'listening');
  const command = [process.execPath, '--input-type=module', '-e', worker(queue.address().port)];
  startRun(['--name', 'mail', '--to', url, '--', ...command]);
  const [socket] = await once(queue, 'connection');
  queue.close();
  socket.on('error', () => {});
  onCleanup(() => socket.destroy());
  const submit = (job) => void socket.write(`${JSON.stringify(job)}\n`);
  return { sources: [url], submit, workers: 1, gives: ['jobsPerSec', 'errorsPerSec', 'loadPercent', 'workers'] };
});
