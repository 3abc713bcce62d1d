import { vi } from 'vitest';
import { celeryApp } from '../support/celery.ts';
import { startRedis } from '../support/servers.ts';
import { describeTruth, slots } from '../support/truth.ts';

vi.setConfig({ maxConcurrency: 10 });

async function setUp(args, query, gives) {
  const server = await startRedis();
  const app = celeryApp(server);
  await Promise.all([app.start('-c', slots, ...args), app.send('work', [0])]);
  return {
    sources: [server.url + query],
    submit: ({ ms, fails }) => app.send(fails ? 'fail' : 'work', [0, ms / 1000]),
    workers: 1,
    gives,
    lagMs: 10_000,
  };
}

describeTruth('Celery as it comes', () => setUp([], '', ['jobsPerSec', 'workers']));

describeTruth('Celery with task events and questions', () =>
  setUp(['-E'], '?inspect=true', ['jobsPerSec', 'errorsPerSec', 'loadPercent', 'workers']),
);
