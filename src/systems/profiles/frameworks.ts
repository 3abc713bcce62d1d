import { readLaravel } from './laravel.ts';
import { optionValue, type ProfileReader } from './profile.ts';

/** Its title, "sidekiq 7.3.9 shop [0 of 5 busy] stopping", is written with each heartbeat. */
const readSidekiq: ProfileReader = (program, args) => {
  if (program !== 'sidekiq') return null;
  const limitSec = Number(optionValue(args, '-t', '--timeout')) || 25;
  const quiet = { signal: 'TSTP', doneTitle: /\[0 of \d+ busy\] (?:.* )?stopping/ } as const;
  return { framework: 'Sidekiq', drain: { signal: 'TERM', limitSec, quiet } };
};

/** TERM to its children as well, or QUIT, loses the running tasks. With setproctitle it shows as "[celeryd: …". */
const readCelery: ProfileReader = (program, args) =>
  (program === 'celery' && args.includes('worker')) || program.startsWith('[celeryd')
    ? {
        framework: 'Celery',
        mode: 'worker',
        drain: {
          signal: 'TERM',
          doubt: 'a busy Celery 5.2 may lose a task on TERM, unless it is quieted first through its Redis source',
        },
        naming: (id) => ({ CELERY_WORKER_HOSTNAME: `celery@${id}.%h` }),
      }
    : null;

/** A second signal kills the job. */
const readRq: ProfileReader = (program, [first = '']) =>
  /^rq(?:worker$|:worker:)/.test(program) || /^(?:rq worker|manage\.py rqworker)(?:-pool)?$/.test(`${program} ${first}`)
    ? { framework: 'RQ', drain: { signal: 'TERM' } }
    : null;

/** TERM and INT kill the job. */
const readResque: ProfileReader = (program, args) =>
  /^resque(?:-\d[\w.]*)?:$/.test(program) || args.includes('resque:work')
    ? { framework: 'Resque', drain: { signal: 'QUIT' } }
    : null;

/** TERM interrupts its tasks. */
const readHuey: ProfileReader = (program, args) =>
  /^huey_consumer(?:\.py)?$/.test(program) || (program === 'manage.py' && args[0] === 'run_huey')
    ? { framework: 'Huey', drain: { signal: 'INT' } }
    : null;

const readDramatiq: ProfileReader = (program, args) => {
  if (program !== 'dramatiq') return null;
  const limitSec = (Number(optionValue(args, '--worker-shutdown-timeout')) || 600_000) / 1000;
  return { framework: 'Dramatiq', drain: { signal: 'TERM', limitSec } };
};

export const profileReaders: readonly ProfileReader[] = [
  readLaravel,
  readSidekiq,
  readCelery,
  readRq,
  readResque,
  readHuey,
  readDramatiq,
];
