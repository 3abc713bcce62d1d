import { randomUUID } from 'node:crypto';
import { onCleanup } from '../support/processes.ts';

/* Horizon's keys with no Horizon behind them, for states and sizes that a real one would take long to reach. */

const prefix = 'shop_horizon:';

/** Keeps a master alive on each of `hosts`, with supervisors of these names, each on `queues`. */
export async function beat(client, { hosts = 1, names = ['main'], queues = ['default'] }) {
  const write = () => {
    const [batch, now] = [client.pipeline(), Math.floor(Date.now() / 1000)];
    const note = (kind, name, lifetimeSec, fields) =>
      batch
        .hset(`${prefix}${kind}:${name}`, { name, pid: 100, status: 'running', ...fields })
        .expire(`${prefix}${kind}:${name}`, lifetimeSec)
        .zadd(`${prefix}${kind}s`, now, name);
    for (let host = 1; host <= hosts; host++) {
      const master = `app-${host}-Xy3k`;
      note('master', master, 15, { supervisors: JSON.stringify(names.map((name) => `${master}:${name}`)) });
      for (const [at, name] of names.entries()) {
        const own = names.length > 1 ? [queues[at]] : queues;
        const options = JSON.stringify({ connection: 'redis', queue: own.join(), maxTries: '1', timeout: '60' });
        note('supervisor', `${master}:${name}`, 30, { pid: 101 + at, options, processes: `{"redis:${own.join()}":2}` });
      }
    }
    return batch.exec();
  };
  await write();
  const timer = setInterval(write, 1000);
  onCleanup(() => clearInterval(timer));
}

/** Gives their ids. Each has a trace of `frames` lines. */
export async function addFailures(client, { count, queue, agoSec = 0, frames = 2, message = () => 'no answer' }) {
  const ids = Array.from({ length: count }, () => randomUUID());
  const frame =
    '/var/www/vendor/laravel/framework/src/Illuminate/Pipeline/Pipeline.php(128): Illuminate\\Bus\\Dispatcher->run()';
  const trace = Array.from({ length: frames }, (_, at) => `#${at} ${frame}`).join('\n');
  const [batch, time, name] = [client.pipeline(), Date.now() / 1000 - agoSec, 'App\\Jobs\\SendMail'];
  for (const [at, id] of ids.entries()) {
    const data = { commandName: name, command: `O:17:"${name}":1:{s:5:"order";i:${at};}` };
    const payload = JSON.stringify({ uuid: id, displayName: name, job: 'Handler@call', data, id, attempts: 1 });
    const exception = `RuntimeException: ${message(at)} in /var/www/app/Jobs/SendMail.php:30\nStack trace:\n${trace}`;
    batch.hset(prefix + id, { id, connection: 'redis', queue, name, status: 'failed', payload, exception });
    batch.zadd(`${prefix}failed_jobs`, -(time + at / 1e6), id);
  }
  await batch.exec();
  return ids;
}
