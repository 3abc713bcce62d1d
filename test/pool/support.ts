import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { readProcess } from '../../src/process/processes.ts';
import { sendSignal } from '../../src/process/signals.ts';
import { busUrl, startBus } from '../support/beekeeper.ts';
import { hivetopBin, topJson } from '../support/cli.ts';
import { eventually, onCleanup, start, tempDir } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';

export const pollerScript = fileURLToPath(new URL('poller.pl', import.meta.url));

/** Mosquitto has Beekeeper's production ACL, and no Beekeeper. */
export const brokers = {
  async Redis() {
    const server = await startRedis();
    return { server, url: server.url, urlFor: (port) => `redis://127.0.0.1:${port}` };
  },
  async Mosquitto() {
    const server = await startBus();
    return { server, url: busUrl(server.port), urlFor: (port) => busUrl(port) };
  },
};

export const isAlive = (pid) => readProcess(pid) !== null;

/** `hivetop run` with no screen. `started()` gives the pid of every worker that it has said it started. */
export function startRun(args, { clockOffMs = 0, ...options } = {}) {
  const clock = `data:text/javascript,const now=Date.now;Date.now=()=>now()+${clockOffMs}`;
  const run = start(
    process.execPath,
    [...(clockOffMs ? ['--import', clock] : []), hivetopBin, 'run', ...args],
    options,
  );
  const started = () => Array.from(run.stderr.matchAll(/ (\d+): started$/gm), ([, pid]) => Number(pid));
  const living = () => started().filter(isAlive);
  async function end() {
    const killed = run.kill();
    for (const pid of living()) sendSignal(-pid, constants.signals.SIGKILL);
    await killed;
  }
  onCleanup(end);
  return Object.assign(run, { started, living, end });
}

/** The folder that pollers share: what is deployed, and the journal of their jobs. */
export function pollerFolder(manner) {
  const folder = tempDir();
  const deploy = (release) => writeFileSync(join(folder, 'release'), release);
  deploy('ok');
  const journal = () => (existsSync(join(folder, 'journal')) ? readFileSync(join(folder, 'journal'), 'utf8') : '');
  /** Every poller that has begun a job. */
  const workers = () => [...new Set(Array.from(journal().matchAll(/^begin (\d+)-/gm), ([, pid]) => Number(pid)))];
  return {
    command: ['perl', pollerScript, folder, manner],
    deploy,
    workers,
    jobsDone: () => journal().split('end ').length - 1,
    /** Jobs that a worker which is now dead began and never ended. */
    lostJobs() {
      const dead = workers().filter((pid) => !isAlive(pid));
      const lines = new Set(journal().split('\n'));
      const begun = [...lines].filter((line) => dead.some((pid) => line.startsWith(`begin ${pid}-`)));
      return begun.filter((line) => !lines.has(line.replace('begin', 'end')));
    },
  };
}

let pools = 0;

/** Pollers under a service name of their own, so that tests can share a broker. */
export async function startPollers(
  url,
  { manner = '', count = 2, flags = [], name = `poller${++pools}`, ...options } = {},
) {
  const { command, ...folder } = pollerFolder(manner);
  const patterns = ['--ok', 'processing', '--fail', 'ERROR'];
  const settle = flags.includes('--settle') ? [] : ['--settle', '0.5'];
  const run = startRun(
    ['--name', name, '--count', `${count}`, '--to', url, ...patterns, ...settle, ...flags, '--', ...command],
    options,
  );
  const pollers = Object.assign(run, folder, {
    name,
    target: [url, '--service', name],
    top: () => topJson(url, '--service', name),
  });
  await eventually(() => run.living().length === count);
  await eventually(async () => {
    const own = (await pollers.top()).workers.filter(({ pid }) => run.living().includes(pid));
    return own.filter(({ state, jobsPerSec }) => state === 'running' && jobsPerSec !== null).length === count;
  }, 40_000);
  return pollers;
}
