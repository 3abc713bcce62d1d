import { execFile } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { processTable } from '../../src/process/process-table.ts';
import { eventually, onCleanup, tempDir } from '../support/processes.ts';

export const pm2Bin = join(import.meta.dirname, 'fixture/node_modules/pm2/bin/pm2');

function kill(pid) {
  try {
    process.kill(pid, 'SIGKILL');
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}

/** A pm2 daemon in a home of its own, with these apps as an ecosystem file names them. */
export async function startPm2(apps = [], { env = {} } = {}) {
  const home = tempDir();
  // With these two it does not ask its makers for new versions.
  writeFileSync(join(home, 'touch'), '');
  const pm2Env = { PATH: process.env.PATH, HOME: home, PM2_HOME: home, PM2_DISABLE_VERSION_CHECK: 'true', ...env };
  const pidFile = join(home, 'pm2.pid');
  let files = 0;
  const server = {
    home,
    env: pm2Env,
    url: `pm2://${home}`,
    get pid() {
      return Number(readFileSync(pidFile, 'utf8'));
    },
    async run(...args) {
      const options = { env: pm2Env, cwd: home, maxBuffer: 2 ** 28 };
      return (await promisify(execFile)(process.execPath, [pm2Bin, ...args], options)).stdout;
    },
    async start(...more) {
      const file = join(home, `${++files}.config.js`);
      writeFileSync(file, `module.exports = ${JSON.stringify({ apps: more })}`);
      await server.run('start', file);
    },
    list: async () => JSON.parse(await server.run('jlist')),
    signal: (name) => process.kill(server.pid, name),
    /** Ends the daemon and all that it runs, at once. */
    async kill() {
      const table = processTable();
      const daemon = existsSync(pidFile) ? server.pid : 0;
      if (!table.command(daemon).startsWith('PM2 ')) return;
      server.signal('SIGSTOP');
      const stats = table.pids().flatMap((pid) => table.stat(pid) ?? []);
      const treeOf = (pid) => [
        pid,
        ...stats.filter(({ parent }) => parent === pid).flatMap((stat) => treeOf(stat.pid)),
      ];
      for (const pid of treeOf(daemon)) kill(pid);
      await eventually(() => table.stat(daemon)?.zombie !== false);
    },
    async restart() {
      await server.kill();
      await (apps.length > 0 ? server.start(...apps) : server.run('ping'));
    },
  };
  onCleanup(server.kill);
  await server.restart();
  return server;
}

/** An app that runs these words. */
export function appFor(name, [script, ...args], settings = {}) {
  return { name, script, args, ...(!/^(?:npm|.*\.[cm]?js)$/.test(script) && { interpreter: 'none' }), ...settings };
}

const nodeWorker = `
  const { appendFileSync, readFileSync } = require('node:fs');
  const note = (...words) => appendFileSync(__dirname + '/ledger', [process.pid, ...words].join(' ') + '\\n');
  const { jobMs, failEvery, crashes } = JSON.parse(readFileSync(__dirname + '/release.json', 'utf8'));
  let stopping = false;
  process.once('SIGINT', () => { stopping = true; });
  (async () => {
    if (crashes) throw new Error('bad deploy');
    for (let job = 1; !stopping; job++) {
      note('begin', job);
      console.log('begin ' + process.pid + '/' + job);
      await new Promise((resolve) => setTimeout(resolve, jobMs));
      if (job % failEvery === 0) console.error(new Error('failed ' + process.pid + '/' + job));
      else console.log('finished ' + process.pid + '/' + job);
      note('end', job);
    }
    process.stdout.write('', () => process.exit(0));
  })().catch((error) => { console.error(error); process.exit(1); });`;

/** A Node worker that always has work, drains on one INT, and notes its jobs in a ledger. */
export function nodeApp(release = {}) {
  const cwd = tempDir();
  const deploy = (change) =>
    writeFileSync(join(cwd, 'release.json'), JSON.stringify({ jobMs: 100, ...release, ...change }));
  deploy();
  writeFileSync(join(cwd, 'worker.js'), nodeWorker);
  writeFileSync(join(cwd, 'package.json'), JSON.stringify({ scripts: { start: 'node worker.js' } }));
  writeFileSync(join(cwd, '.npmrc'), 'update-notifier=false\n');
  writeFileSync(join(cwd, 'ledger'), '');
  const jobs = (event) =>
    [...readFileSync(join(cwd, 'ledger'), 'utf8').matchAll(/^(\d+) (\w+) (\d+)$/gm)]
      .filter((match) => match[2] === event)
      .map(([, pid, , job]) => `${pid}/${job}`);
  const pidOf = (job) => Number.parseInt(job, 10);
  const isAlive = (pid) => processTable().stat(pid)?.zombie === false;
  return {
    cwd,
    script: join(cwd, 'worker.js'),
    deploy,
    jobs,
    living: () => [...new Set(jobs('begin').map(pidOf))].filter(isAlive),
    cutJobs() {
      const ofDead = jobs('begin').filter((job) => !isAlive(pidOf(job)));
      const ended = new Set(jobs('end'));
      return ofDead.filter((job) => !ended.has(job));
    },
  };
}

export const patterns = 'start=^begin&ok=^finished&fail=^Error: failed';
