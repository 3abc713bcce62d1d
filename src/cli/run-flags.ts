import { maxWorkers } from '../protocols/pool/protocol.ts';
import { maxLogMb, serviceDefaults, stopSignals } from '../runner/spec.ts';
import { commonFlags, type Flags } from './command.ts';

const seconds = { type: 'number', max: 86_400, value: 'SECONDS' } as const;
const regex = { type: 'string', value: 'RE' } as const;

/** What a pool file says for each service instead. */
export const serviceFlags = {
  name: { type: 'string', aliases: ['service'], value: 'NAME', summary: "the service's name (default: the script's)" },
  count: {
    type: 'number',
    whole: true,
    max: maxWorkers,
    value: 'N',
    summary: `how many workers (default ${serviceDefaults.count})`,
  },
  ok: { ...regex, summary: 'a line that marks a job done' },
  fail: { ...regex, summary: 'a line that marks a job failed' },
  start: { ...regex, summary: "a line that marks a job's beginning, for load" },
  idle: { ...regex, summary: 'a line after which the worker holds no job, so that it can be stopped there' },
  ready: { ...regex, summary: 'a line that says a new worker is up' },
  queue: { type: 'string', multiple: true, value: 'QUEUE', summary: 'a queue that the workers serve' },
  signal: {
    type: 'string',
    value: 'SIGNAL',
    choices: stopSignals,
    summary: `the stop signal (default ${serviceDefaults.signal})`,
  },
  drains: { type: 'boolean', summary: 'declare that a worker finishes its jobs on the stop signal' },
  stopFirst: { type: 'boolean', summary: 'on a restart, stop a worker before starting the next: for a port or a lock' },
  settle: { ...seconds, summary: `how long a new worker must stay healthy (default ${serviceDefaults.settle})` },
  killAfter: { ...seconds, summary: 'kill a worker that has not left this long after it was asked to' },
  shell: { type: 'boolean', summary: 'run the command through /bin/sh' },
  cwd: { type: 'string', value: 'FOLDER', summary: 'run it in this folder' },
} as const satisfies Flags;

export const runFlags = {
  ...serviceFlags,
  to: {
    type: 'string',
    value: 'URL',
    summary: 'publish to this Redis or MQTT broker, with no screen (or set HIVETOP_TO)',
  },
  maxLogMb: {
    type: 'number',
    max: maxLogMb,
    value: 'MB',
    summary: 'the most that logs may take in Redis, if it has plenty free (default 16; 0 sends none)',
  },
  file: { type: 'string', short: 'f', value: 'FILE', summary: 'run the services of a pool file' },
  pool: {
    type: 'string',
    short: 'p',
    value: 'POOL',
    summary: "the pool's name (default: the service's, or the file's)",
  },
  ...commonFlags,
} as const satisfies Flags;
