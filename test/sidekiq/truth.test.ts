import { startRedis } from '../support/servers.ts';
import { sidekiqApp } from '../support/sidekiq.ts';
import { describeTruth, slots } from '../support/truth.ts';

describeTruth('Sidekiq', async () => {
  const server = await startRedis();
  const app = sidekiqApp(server);
  await app.start({ concurrency: slots });
  return {
    sources: [server.url],
    submit: ({ ms, fails }) => app.push(fails ? 'FailJob' : 'WorkJob', ['0', ms / 1000], { retry: false }),
    workers: 1,
    gives: ['jobsPerSec', 'errorsPerSec', 'loadPercent', 'workers'],
    // Three heartbeats of rates, and one that is not in yet.
    lagMs: 21_000,
  };
});
