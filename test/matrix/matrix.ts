import { readdirSync, readFileSync, readlinkSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, test, vi } from 'vitest';
import { readProcess } from '../../src/process/processes.ts';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually, onCleanup, tempDir } from '../support/processes.ts';

/*
 * Restarts every kind of worker behind every kind of wrapper, under the default flags, and holds the verdict against
 * the workers' own ledger. A keeper joins with `restartMatrix(name, keep)`.
 */

const script = fileURLToPath(new URL('worker.pl', import.meta.url));
const count = 2;
const patienceMs = 90_000;

/** Each gives the keeper's command, as words, for a worker's command line. */
const wrappers = {
  'no wrapper': (line) => line.split(' '),
  'sh -c': (line) => ['sh', '-c', line],
  'a compound command': (line) => ['bash', '-c', `cd . && ${line}; echo bye`],
  'a script that passes the signal on': () => ['./entry.sh'],
  'npm start': () => ['npm', 'start'],
  'bundle exec': (line) => ['bundle', 'exec', ...line.split(' ')],
  'a pipe into tee': (line) => ['sh', '-c', `${line} 2>&1 | tee -a worker.log`],
};

const workers = {
  slow: 'boots slowly',
  drains: 'drains',
  once: 'drains once and dies on a second signal',
  'max-jobs': 'exits by itself every few jobs',
  crashes: 'crashes late',
  'no-handler': 'has no handler',
};

/** An application's folder, with its ledger. */
function makeApp(kind) {
  const folder = realpathSync(tempDir());
  const line = `perl worker.pl ${kind}`;
  const files = {
    'worker.pl': readFileSync(script),
    'entry.sh': `#!/bin/sh\ntrap 'kill $child' TERM\n${line} &\nchild=$!\nwait\n`,
    'package.json': JSON.stringify({ scripts: { start: line } }),
    '.npmrc': 'update-notifier=false\n',
    Gemfile: '',
    ledger: '',
    release: '1',
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text, { mode: 0o755 });

  const events = (name) =>
    readFileSync(join(folder, 'ledger'), 'utf8')
      .split('\n')
      .map((entry) => entry.split(' '))
      .filter(([, , event]) => event === name)
      .map(([at, pid, , detail]) => ({ at: Number(at), pid: Number(pid), detail }));
  const isAlive = (pid) => readProcess(pid) !== null;
  const booted = (release) => events('boot').flatMap(({ pid, detail }) => (detail === release ? pid : []));
  /** Wrappers and workers alike, wherever they hang in the process tree. */
  const processes = () =>
    readdirSync('/proc').flatMap((name) => {
      try {
        return readlinkSync(`/proc/${name}/cwd`) === folder ? Number(name) : [];
      } catch {
        return [];
      }
    });
  onCleanup(() => {
    for (const pid of processes()) process.kill(pid, 'SIGKILL');
  });
  return {
    folder,
    line,
    events,
    processes,
    living: (release) => booted(release).filter(isAlive),
    deploy: () => writeFileSync(join(folder, 'release'), '2'),
    cutJobs() {
      const dead = events('boot').filter(({ pid }) => !isAlive(pid));
      const ended = new Set(events('end').map(({ pid, detail }) => `${pid}/${detail}`));
      const begun = events('begin').filter(({ pid }) => dead.some((worker) => worker.pid === pid));
      return begun.map(({ pid, detail }) => `${pid}/${detail}`).filter((job) => !ended.has(job));
    },
    signalledTwice: () => events('signal').filter(({ pid }, at, all) => all.findIndex((one) => one.pid === pid) < at),
  };
}

/**
 * `keep({ name, command, cwd, count, patterns })` has the keeper run `count` copies of `command`, restart them
 * whenever they exit, and give them TERM to stop. It resolves with `{ source, flags?, end() }`: the URL to watch, more
 * flags for reading it, and how to end it all. The keeper's own processes must not run in `cwd`.
 * `refuses(wrapper, kind)` names the cells in which the keeper is expected to refuse a worker that drains.
 */
export function restartMatrix(keeper, keep, { refuses = () => false } = {}) {
  vi.setConfig({ maxConcurrency: 14, testTimeout: 240_000 });
  const cells = Object.keys(workers).flatMap((kind) => Object.keys(wrappers).map((wrapper) => [kind, wrapper]));

  describe.concurrent(`a restart under ${keeper}`, () => {
    for (const [index, [kind, wrapper]] of cells.entries()) {
      test(`of a worker that ${workers[kind]}, with ${wrapper}`, async ({ expect, onTestFinished }) => {
        const app = makeApp(kind);
        const name = `cell${index}`;
        const patterns = { ok: 'done$', start: 'started$' };
        const command = wrappers[wrapper](app.line);
        const { source, flags = [], end } = await keep({ name, command, cwd: app.folder, count, patterns });
        onTestFinished(end);
        const target = [source, '--service', name, ...flags];
        await eventually(() => app.events('end').length >= (kind === 'max-jobs' ? 7 : 3) * count, patienceMs);
        await eventually(async () => (await topJson(...target)).services[0].workers === count, patienceMs);
        const [old, before] = [app.living('1'), app.processes().length];

        app.deploy();
        const { code, stdout, stderr } = await hivetop(['restart', ...target, '--yes']);
        const said = stdout + stderr;
        expect([app.cutJobs(), app.signalledTwice()], said).toEqual([[], []]);

        if (kind === 'no-handler' || refuses(wrapper, kind)) {
          expect([code, said]).toEqual([
            2,
            expect.stringMatching(kind === 'no-handler' ? /handler|drain|behind/ : /behind/),
          ]);
          expect(app.events('signal'), said).toEqual([]);
          if (kind !== 'max-jobs') expect([app.living('1'), app.living('2')], said).toEqual([old, []]);
        } else if (kind === 'crashes') {
          expect([code, said]).toEqual([1, expect.stringContaining('died')]);
          expect(app.living('1').length, said).toBeGreaterThanOrEqual(count - 1);
          expect(app.events('crash').length, said).toBeLessThanOrEqual(1);
        } else {
          expect([code, app.living('1')], said).toEqual([0, []]);
          await eventually(() => app.living('2').length === count);
          if (kind !== 'max-jobs') await eventually(() => app.processes().length === before);
          // The last old worker stayed until a new one was at work.
          const firstNewJob = app.events('begin').find(({ pid }) => !old.includes(pid));
          const lastOldExit = app.events('exit').findLast(({ pid }) => old.includes(pid));
          if (kind === 'slow') expect(lastOldExit.at, said).toBeGreaterThan(firstNewJob.at);
        }
      });
    }
  });
}
