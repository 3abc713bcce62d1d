// Stands in for `bkpr --pool ID start`: keeps a pool's workers up, except one that exits with 99.
import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { readConfig } from './bus.mjs';

const [poolId] = process.argv.slice(2);
const { workers } = readConfig('pool.config.json').find((pool) => pool.pool_id === poolId);
const script = fileURLToPath(new URL('worker.mjs', import.meta.url));

function keep(workerClass) {
  spawn(process.execPath, [script, poolId, workerClass], { stdio: 'inherit' }).on('exit', (code) => {
    if (code !== 99) setTimeout(keep, 300, workerClass);
  });
}

for (const [workerClass, { worker_count }] of Object.entries({
  'Beekeeper::Service::Supervisor::Worker': { worker_count: 1 },
  ...workers,
})) {
  for (let n = 0; n < worker_count; n++) keep(workerClass);
}
