import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { defaultSettings } from '../../src/config/settings.ts';
import { processTable } from '../../src/process/process-table.ts';
import { Session } from '../../src/session.ts';
import { Client } from '../../src/systems/keepers/supervisord/client.ts';
import { eventually, freePort, onCleanup, startServer, tempDir } from './processes.ts';

/** Debian's Supervisord, unless SUPERVISORD_BIN names another version. */
const supervisordBin = process.env.SUPERVISORD_BIN ?? 'supervisord';
const workerScript = fileURLToPath(new URL('./supervised-worker.pl', import.meta.url));

function section(name, values) {
  return `[${name}]\n${Object.entries(values)
    .map(([key, value]) => `${key}=${value}\n`)
    .join('')}\n`;
}

/** Supervisord gives each program a process group of its own, but they all stay in its session. */
function killSession(session) {
  for (const pid of processTable().pids()) {
    try {
      const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
      if (Number(fields[3]) === session) process.kill(pid, 'SIGKILL');
    } catch (error) {
      if (!['ENOENT', 'ESRCH'].includes(error.code)) throw error;
    }
  }
}

/**
 * A real Supervisord on a loopback port and a unix socket. `programs` maps names to their config lines.
 * It resolves once no program is STARTING. `farUrl` has it treated as another machine's.
 */
export async function startSupervisord(programs, { auth, daemon = {}, extra = '', env = {} } = {}) {
  const dir = tempDir();
  const port = await freePort();
  const [socket, config, logFile] = ['supervisor.sock', 'supervisord.conf', 'supervisord.log'].map((name) =>
    join(dir, name),
  );
  function configure(all) {
    const numbered = ({ numprocs }) => (numprocs > 1 ? { process_name: '%(program_name)s_%(process_num)02d' } : {});
    const sections = [
      section('supervisord', {
        nodaemon: true,
        logfile: logFile,
        pidfile: join(dir, 'pid'),
        childlogdir: dir,
        ...daemon,
      }),
      section('unix_http_server', { file: socket, ...auth }),
      section('inet_http_server', { port: `127.0.0.1:${port}`, ...auth }),
      section('rpcinterface:supervisor', {
        'supervisor.rpcinterface_factory': 'supervisor.rpcinterface:make_main_rpcinterface',
      }),
      section('supervisorctl', { serverurl: `unix://${socket}`, ...auth }),
      ...Object.entries(all).map(([name, values]) => section(`program:${name}`, { ...numbered(values), ...values })),
    ];
    writeFileSync(config, sections.join('') + extra);
  }
  configure(programs);
  const server = await startServer(supervisordBin, ['-c', config], port, { env, stdio: ['ignore', 'ignore', 'pipe'] });
  const client = new Client({
    place: { host: '127.0.0.1', port },
    auth: auth ? `${auth.username}:${auth.password}` : null,
  });
  const [killDaemon, restartDaemon] = [server.kill, server.restart];
  Object.assign(server, {
    dir,
    socket,
    client,
    config,
    configure,
    url: `supervisor://127.0.0.1:${port}`,
    farUrl: `supervisor://127.0.0.1:${port}?host=far-1`,
    call: async (...call) => (await client.batch([call]))[0],
    slots: async (group) => (await server.call('getAllProcessInfo')).filter((slot) => !group || slot.group === group),
    pids: async (group) => (await server.slots(group)).map((slot) => slot.pid),
    states: async (group) => (await server.slots(group)).map((slot) => slot.statename),
    settled: () =>
      eventually(async () => !(await server.states()).some((state) => ['STARTING', 'BACKOFF'].includes(state)), 60_000),
    log: () => readFileSync(logFile, 'utf8'),
    ctl: async (...args) => (await promisify(execFile)('supervisorctl', ['-c', config, ...args])).stdout,
    /** Takes its programs with it, as the end of a container does. */
    async kill() {
      await killDaemon();
      killSession(server.process.pid);
    },
    async restart() {
      await server.kill();
      await restartDaemon();
    },
  });
  onCleanup(async () => {
    client.close();
    await server.kill();
  });
  await eventually(async () =>
    (await server.slots()).every((slot) => slot.start > 0 || programs[slot.group]?.autostart === false),
  );
  await server.settled();
  return server;
}

/** A worker that takes endless jobs of `seconds` each, writes them to a ledger, and finishes its job on a signal. */
export function ledgerWorker({ seconds = 0.1, failEvery = 0 } = {}) {
  const dir = tempDir();
  const ledger = join(dir, 'ledger');
  appendFileSync(ledger, '');
  const entries = (event) =>
    readFileSync(ledger, 'utf8')
      .split('\n')
      .map((line) => line.split(' '))
      .filter(([word]) => word === event)
      .map(([, pid, job]) => ({ pid: Number(pid), job: Number(job) }));
  return {
    command: `perl ${workerScript} ${dir} ${seconds} ${failEvery}`,
    /** `boot`, `start`, `done`, `signal` or `exit`. */
    pids: (event) => entries(event).map(({ pid }) => pid),
    /** The pids that began a job, have gone, and never finished it. */
    lost() {
      const gone = entries('boot')
        .map(({ pid }) => pid)
        .filter((pid) => !isAlive(pid));
      const done = new Set(entries('done').map(({ pid, job }) => `${pid} ${job}`));
      return entries('start')
        .filter(({ pid, job }) => gone.includes(pid) && !done.has(`${pid} ${job}`))
        .map(({ pid }) => pid);
    },
    /** The most workers that were ever out at once, from a signal until the next process had started. */
    mostOut(count) {
      const serving = new Set();
      let [most, full] = [0, false];
      for (const [event, pid] of readFileSync(ledger, 'utf8')
        .split('\n')
        .map((line) => line.split(' '))) {
        if (event === 'boot') serving.add(pid);
        if (event === 'signal') serving.delete(pid);
        full ||= serving.size === count;
        if (full) most = Math.max(most, count - serving.size);
      }
      return most;
    },
    /** Processes that start from now on `crash` after three seconds, `fail` every job, are `eager` for their first, or `good`. */
    deploy: (kind) => writeFileSync(join(dir, 'deploy'), kind),
  };
}

export function isAlive(pid) {
  return processTable().stat(pid)?.zombie === false;
}

/** Busy ledger workers as the program `work`. `oldPids` are the workers' own, in the order of their slots. */
export async function startPool(job = {}, config = {}, wrap = (command) => command) {
  const worker = ledgerWorker(job);
  const work = { command: wrap(worker.command), numprocs: 2, stopwaitsecs: 1, autorestart: true, ...config };
  const server = await startSupervisord({ work });
  await eventually(() => new Set(worker.pids('start')).size === work.numprocs);
  const oldSlotPids = await server.pids();
  const oldPids = oldSlotPids.map((top) => worker.pids('boot').find((pid) => processTable().stat(pid).group === top));
  return { server, worker, oldPids, oldSlotPids };
}

/** On another machine nothing proves that a worker drains. */
export function drainArgs(url) {
  return url.includes('host=') ? ['--assume-drains'] : [];
}

export function restartArgs(url, ...more) {
  return [
    'restart',
    url,
    '--yes',
    '--watch',
    '0',
    ...drainArgs(url),
    ...(more.includes('--pool') ? [] : ['--all']),
    ...more,
  ];
}

/** Every old worker finished its job and left, one at a time, and every slot runs a new one. */
export async function expectReplaced({ server, worker, oldPids }) {
  assert.deepEqual(
    await server.states(),
    oldPids.map(() => 'RUNNING'),
  );
  assert.deepEqual(
    oldPids.filter((pid) => isAlive(pid) || !worker.pids('exit').includes(pid)),
    [],
  );
  assert.deepEqual(worker.lost(), []);
  assert.equal(worker.mostOut(oldPids.length), 1);
}

/** Watches as the dashboard does. Resolves, once `until` holds, with a way to get the latest snapshot. */
export async function watch(
  urls,
  { until = ({ sources }) => sources.every(({ state }) => state === 'connected') } = {},
) {
  const session = await Session.open({ ...defaultSettings, sources: [urls].flat() });
  onCleanup(() => session.close());
  await eventually(() => until(session.fleet.snapshot));
  return () => session.fleet.snapshot;
}
