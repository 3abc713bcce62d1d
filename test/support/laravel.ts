import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jsonLines } from './cli.ts';
import { start, tempDir } from './processes.ts';

const providers = ['Bus', 'Cache', 'Encryption', 'Filesystem', 'Pipeline', 'Queue', 'Redis']
  .map((name) => `Illuminate\\${name}\\${name}ServiceProvider`)
  .concat('Illuminate\\Database\\DatabaseServiceProvider')
  .concat('Illuminate\\Foundation\\Providers\\ConsoleSupportServiceProvider');

function configFor(dir, { redisPort, beanstalkPort, prefix = 'laravel_database_', retryAfterSec = 90, phpredis = {} }) {
  const common = { queue: 'default', retry_after: retryAfterSec };
  const connection = redisPort
    ? { ...common, driver: 'redis', connection: 'default', block_for: null }
    : { ...common, driver: 'beanstalkd', host: '127.0.0.1', port: beanstalkPort, block_for: 0 };
  const redis = {
    client: 'phpredis',
    options: { prefix, ...phpredis },
    default: { host: '127.0.0.1', port: redisPort },
  };
  return {
    app: { name: 'shop', env: 'production', timezone: 'UTC', providers },
    cache: { default: 'file', stores: { file: { driver: 'file', path: join(dir, 'cache') } } },
    database: { redis },
    logging: { default: 'file', channels: { file: { driver: 'single', path: join(dir, 'laravel.log') } } },
    queue: { default: 'jobs', connections: { jobs: connection }, failed: { driver: 'null' } },
  };
}

/**
 * A real Laravel application in a folder of its own, on `redisPort` or `beanstalkPort`.
 * Its job SendMail succeeds and ChargeCard throws, each after `ms`. `config` holds further config files, by name.
 */
export function createLaravelApp(options) {
  const dir = tempDir();
  cpSync(new URL('laravel-app', import.meta.url), dir, { recursive: true });
  for (const folder of ['config', 'bootstrap/cache']) mkdirSync(join(dir, folder), { recursive: true });
  for (const [name, values] of Object.entries({ ...configFor(dir, options), ...options.config })) {
    const php = `<?php return json_decode(<<<'JSON'\n${JSON.stringify(values)}\nJSON, true);\n`;
    writeFileSync(join(dir, 'config', `${name}.php`), php);
  }
  writeFileSync(join(dir, 'runs.jsonl'), '');
  const artisan = join(dir, 'artisan');
  let pushed = 0;

  /** The words of a worker's command line. `mode` is `work` or `listen`. */
  function workerCommand({ mode = 'work', queue = 'default', args = [] } = {}) {
    return ['php', artisan, `queue:${mode}`, `--queue=${queue}`, '--sleep=0.1', ...args];
  }

  return {
    dir,
    workerCommand,
    startWorker(worker) {
      const [command, ...args] = workerCommand(worker);
      return start(command, args, { cwd: dir });
    },
    /** Dispatches jobs through Laravel and gives their ids. `bytes` pads the private argument. */
    async push({
      job = 'SendMail',
      count = 1,
      queue = 'default',
      ms = 0,
      delaySec = null,
      bytes = 0,
      timeout = null,
    } = {}) {
      const ids = Array.from({ length: count }, () => `job-${++pushed}`);
      const specs = ids.map((id) => ({ id, job, queue, ms, delaySec, bytes, timeout, secret: 'private-argument' }));
      const php = start('php', [artisan, 'jobs:push']);
      php.child.stdin.end(JSON.stringify(specs));
      if ((await php.exited) !== 0) throw new Error(`artisan failed: ${php.stdout}${php.stderr}`);
      return ids;
    },
    /** `{ id, event, pid, at }` for each attempt that reached `event`: start, done or failed. */
    runs(event = 'done') {
      return jsonLines(readFileSync(join(dir, 'runs.jsonl'), 'utf8')).filter((run) => run.event === event);
    },
  };
}
