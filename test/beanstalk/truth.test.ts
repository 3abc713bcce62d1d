import { setTimeout as sleep } from 'node:timers/promises';
import { connectBeanstalkd, startBeanstalkd } from '../support/beanstalkd.ts';
import { describeTruth, slots } from '../support/truth.ts';

async function work(worker) {
  for (;;) {
    const { id, body } = await worker.send('reserve');
    const { ms, fails } = JSON.parse(body);
    await sleep(ms);
    await worker.send(fails ? `bury ${id} 1024` : `delete ${id}`);
  }
}

describeTruth('Beanstalkd', async () => {
  const server = await startBeanstalkd();
  const producer = await connectBeanstalkd(server.port);
  for (let slot = 0; slot < slots; slot++) {
    const worker = await connectBeanstalkd(server.port);
    await worker.watchOnly('mail');
    // It ends when its connection is closed.
    work(worker).catch(() => {});
  }
  return {
    sources: [server.url],
    submit: (job) => producer.put('mail', JSON.stringify(job)),
    workers: slots,
    gives: ['jobsPerSec', 'workers', 'loadPercent'],
  };
});
