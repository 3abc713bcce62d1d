import { beforeAll } from 'vitest';
import { appFor, startPm2 } from '../pm2/support.ts';
import { crossCells, restartMatrix } from './matrix.ts';

let server;
beforeAll(async () => {
  server = await startPm2([], { env: { PM2_KILL_SIGNAL: 'SIGTERM' } });
});

async function keep({ name, command, cwd, count, patterns }) {
  await server.start(appFor(name, command, { cwd, instances: count, exec_mode: 'fork', kill_timeout: 100 }));
  return { source: `${server.url}?${new URLSearchParams(patterns)}`, end: () => server.run('delete', name) };
}

restartMatrix('pm2', keep, { applies: crossCells, atOnce: 16 });
