import { readdirSync, readFileSync, readlinkSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, test, vi } from 'vitest';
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

/** Where the workers run, unless a keeper names another place with the same three functions. */
const thisMachine = {
  makeFolder(files) {
    const folder = realpathSync(tempDir());
    thisMachine.write(folder, files);
    onCleanup(() => {
      for (const pid of thisMachine.look(folder).processes) process.kill(pid, 'SIGKILL');
    });
    return folder;
  },
  write(folder, files) {
    for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text, { mode: 0o755 });
  },
  /** The pids of wrappers and workers alike, wherever they hang in the process tree, and the ledger at that time. */
  look(folder) {
    const readLedger = () => readFileSync(join(folder, 'ledger'), 'utf8');
    const ledger = readLedger();
    const processes = readdirSync('/proc').flatMap((name) => {
      try {
        return readlinkSync(`/proc/${name}/cwd`) === folder ? Number(name) : [];
      } catch {
        return [];
      }
    });
    return ledger === readLedger() ? { processes, ledger } : thisMachine.look(folder);
  },
};

/** An application's folder, with its ledger. */
async function makeApp(kind, place) {
  const line = `perl worker.pl ${kind}`;
  const folder = await place.makeFolder({
    'worker.pl': readFileSync(script, 'utf8'),
    'entry.sh': `#!/bin/sh\ntrap 'kill $child' TERM\n${line} &\nchild=$!\nwait\n`,
    'package.json': JSON.stringify({ scripts: { start: line } }),
    '.npmrc': 'update-notifier=false\n',
    Gemfile: '',
    ledger: '',
    release: '1',
  });

  async function look() {
    const { processes, ledger } = await place.look(folder);
    const events = (name) =>
      ledger
        .split('\n')
        .map((entry) => entry.split(' '))
        .filter(([, , event]) => event === name)
        .map(([at, pid, , detail]) => ({ at: Number(at), pid: Number(pid) || pid, detail }));
    const isAlive = (pid) => processes.includes(pid);
    const booted = (release) => events('boot').flatMap(({ pid, detail }) => (detail === release ? pid : []));
    const ended = new Set(events('end').map(({ pid, detail }) => `${pid}/${detail}`));
    const isCut = ({ pid, detail }) => !isAlive(pid) && !ended.has(`${pid}/${detail}`);
    return {
      events,
      processes,
      living: (release) => booted(release).filter(isAlive),
      cutJobs: events('begin').filter(isCut),
      signalledTwice: events('signal').filter(({ pid }, at, all) => all.findIndex((one) => one.pid === pid) < at),
    };
  }
  return { folder, line, look, deploy: () => place.write(folder, { release: '2' }) };
}

/** Each wrapper around the worker that a second signal kills, and each worker bare and behind a pipe. */
export function crossCells(wrapper, kind) {
  return kind === 'once' || wrapper === 'no wrapper' || (wrapper === 'a pipe into tee' && kind !== 'slow');
}

/**
 * `keep({ name, command, cwd, count, patterns })` has the keeper run `count` copies of `command`, restart them
 * whenever they exit, and give them TERM to stop. It resolves with `{ source, flags?, end() }`: the URL to watch, more
 * flags for reading it, and how to end it all. The keeper's own processes must not run in `cwd`.
 * `refuses(wrapper, kind)` names the cells in which the keeper is expected to refuse a worker that drains.
 * `applies(wrapper, kind)` picks the cells to run, `atOnce` at a time. `place` is where the workers run.
 */
export function restartMatrix(keeper, keep, options = {}) {
  const { refuses = () => false, applies = () => true, atOnce = 14, place = thisMachine } = options;
  vi.setConfig({ maxConcurrency: atOnce, testTimeout: 240_000 });
  const cells = Object.keys(workers).flatMap((kind) => Object.keys(wrappers).map((wrapper) => [kind, wrapper]));

  describe.concurrent(`a restart under ${keeper}`, () => {
    for (const [index, [kind, wrapper]] of cells.entries()) {
      if (!applies(wrapper, kind)) continue;
      // Workers that keep starting anew take all that an emulated machine has.
      const cell = place !== thisMachine && kind === 'max-jobs' ? test.sequential : test;
      cell(`of a worker that ${workers[kind]}, with ${wrapper}`, async ({ expect, onTestFinished }) => {
        const app = await makeApp(kind, place);
        const name = `cell${index}`;
        const patterns = { ok: 'done$', start: 'started$' };
        const command = wrappers[wrapper](app.line);
        const { source, flags = [], end } = await keep({ name, command, cwd: app.folder, count, patterns });
        onTestFinished(end);
        const target = [source, '--service', name, ...flags];
        await eventually(
          async () => (await app.look()).events('end').length >= (kind === 'max-jobs' ? 7 : 3) * count,
          patienceMs,
        );
        await eventually(async () => (await topJson(...target)).services[0].workers === count, patienceMs);
        const before = await app.look();
        const old = before.living('1');

        await app.deploy();
        const { code, stdout, stderr } = await hivetop(['restart', ...target, '--yes']);
        const said = stdout + stderr;
        const after = await app.look();
        expect([after.cutJobs, after.signalledTwice], said).toEqual([[], []]);

        if (kind === 'no-handler' || refuses(wrapper, kind)) {
          expect([code, said]).toEqual([
            2,
            expect.stringMatching(kind === 'no-handler' ? /handler|drain|behind/ : /behind/),
          ]);
          expect(after.events('signal'), said).toEqual([]);
          if (kind !== 'max-jobs') expect([after.living('1'), after.living('2')], said).toEqual([old, []]);
        } else if (kind === 'crashes') {
          expect([code, said]).toEqual([1, expect.stringContaining('died')]);
          expect(after.living('1').length, said).toBeGreaterThanOrEqual(count - 1);
          expect(after.events('crash').length, said).toBeLessThanOrEqual(1);
        } else {
          expect([code, after.living('1')], said).toEqual([0, []]);
          await eventually(async () => (await app.look()).living('2').length === count, patienceMs);
          if (kind !== 'max-jobs')
            await eventually(async () => (await app.look()).processes.length === before.processes.length);
          // The last old worker stayed until a new one was at work.
          const firstNewJob = after.events('begin').find(({ pid }) => !old.includes(pid));
          const lastOldExit = after.events('exit').findLast(({ pid }) => old.includes(pid));
          if (kind === 'slow') expect(lastOldExit.at, said).toBeGreaterThan(firstNewJob.at);
        }
      });
    }
  });
}
