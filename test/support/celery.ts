import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { eventually, onCleanup, start } from './processes.ts';
import { redisClient } from './redis.ts';

/** Debian's Celery, unless CELERY_BIN names another one, with its python3 beside it. */
const celeryBin = process.env.CELERY_BIN ?? '/usr/bin/celery';
const python = join(dirname(celeryBin), 'python3');
export const celeryCommand = [python, celeryBin];
export const celeryAppFile = fileURLToPath(new URL('../celery/shop.py', import.meta.url));
const ledgerDb = 15;

/** The application in test/celery/shop.py on this server. `settings` are Celery's own. */
export function celeryApp(server, { settings = {}, db = 0 } = {}) {
  const ledger = redisClient(server, { db: ledgerDb });
  const env = {
    BROKER: `redis://127.0.0.1:${server.port}/${db}`,
    SETTINGS: JSON.stringify(settings),
    LEDGER: `redis://127.0.0.1:${server.port}/${ledgerDb}`,
    PYTHONPATH: dirname(celeryAppFile),
    PYTHONDONTWRITEBYTECODE: '1',
    C_FORCE_ROOT: '1',
  };
  let producer;

  function startProducer() {
    const run = start(python, [celeryAppFile], { env });
    const waiting = [];
    createInterface(run.child.stdout).on('line', (id) => waiting.shift()(id));
    run.child.stdin.on('error', () => {});
    return (request) => {
      run.child.stdin.write(`${JSON.stringify(request)}\n`);
      return new Promise((resolve) => waiting.push(resolve));
    };
  }

  const app = {
    env,
    client: redisClient(server, { db }),
    /** Without mingle, a worker is ready a second sooner. */
    command: (...args) => [
      ...celeryCommand,
      ...'-A shop worker -l INFO --without-mingle'.split(' '),
      ...args.map(String),
    ],
    /** Resolves once the worker is ready. */
    async start(...args) {
      const [program, ...rest] = app.command(...args);
      const worker = start(program, rest, { env });
      await eventually(() => worker.stderr.includes(' ready.'), 90_000).catch(() => {
        throw new Error(`celery did not start: ${worker.stderr}`);
      });
      return worker;
    },
    /** Sends a task with Celery's own client, and gives its id. `options` are those of a signature. */
    send(task, args = [], options = {}) {
      producer ??= startProducer();
      return producer({ task: `shop.${task}`, args, ...options });
    },
    /** Sends numbered tasks until `stop`, which gives how many there were. */
    feed(perSec, { seconds = 0, ...options } = {}) {
      const sent = [];
      const timer = setInterval(() => sent.push(app.send('work', [sent.length, seconds], options)), 1000 / perSec);
      onCleanup(() => clearInterval(timer));
      return {
        async stop() {
          clearInterval(timer);
          return (await Promise.all(sent)).length;
        },
      };
    },
    /** As `feed`, but as fast as it takes to keep `size` tasks unfinished. */
    keepBacklog(size, { seconds }) {
      let [sent, isOn] = [0, true];
      const sending = (async () => {
        for (; isOn; await sleep(100))
          for (const done = await ledger.llen('end'); sent - done < size; ) await app.send('work', [sent++, seconds]);
      })();
      onCleanup(() => {
        isOn = false;
        sending.catch(() => {});
      });
      return {
        async stop() {
          isOn = false;
          await sending;
          return sent;
        },
      };
    },
    /** The numbers of the `work` tasks that have had this event, `start` or `end`, in rising order. */
    ledger: async (event = 'end') => (await ledger.lrange(event, 0, -1)).map(Number).sort((a, b) => a - b),
  };
  return app;
}
