import { createBullQueue } from '../support/bullmq.ts';
import { startRedis } from '../support/servers.ts';
import { describeTruth, slots } from '../support/truth.ts';

describeTruth('BullMQ', async () => {
  const server = await startRedis();
  const mail = await createBullQueue(server);
  await mail.startWorker({ concurrency: slots });
  return {
    sources: [server.url],
    submit: ({ ms, fails }) => mail.add(1, { ms, failTimes: Number(fails) }),
    workers: 1,
    gives: ['jobsPerSec', 'errorsPerSec', 'workers'],
  };
});
