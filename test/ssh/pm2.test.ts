import { existsSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { appFor, nodeApp, patterns, startPm2 } from '../pm2/support.ts';
import { hivetop, jsonLines } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { processesUnder, startSshd } from '../support/sshd.ts';
import { spy } from './spy.ts';

/** Two workers behind `npm start`, in the pm2 of the account that a new SSH server lets in. */
async function startHost(jobMs) {
  const [sshd, app] = [await startSshd(), nodeApp({ jobMs })];
  const settings = { cwd: app.cwd, instances: 2, exec_mode: 'fork', kill_timeout: 1000 };
  const server = await startPm2([appFor('mail', ['npm', 'start'], settings)]);
  symlinkSync(server.home, join(sshd.home, '.pm2'));
  await eventually(() => app.living().length === 2, 60_000);
  return { sshd, app, server };
}

describe.concurrent('pm2 through SSH', () => {
  test("pm2:// is the account's own there, with CPU, rates and logs, and nothing is looked up here", async () => {
    const { sshd, server } = await startHost(50);
    const { env, touched } = spy(server.home);
    const run = (...args) => hivetop([...args, '--json', `pm2://?${patterns}`, '--ssh', sshd.host], { env });
    const [top, logs] = await Promise.all([run('top'), run('logs', '-n', '5')]);
    const figures = {
      host: hostname(),
      cpuPercent: expect.any(Number),
      memoryBytes: expect.any(Number),
      jobsPerSec: expect.any(Number),
    };
    expect(JSON.parse(top.stdout || 'null')?.workers, top.stderr).toMatchObject([figures, figures]);
    expect(jsonLines(logs.stdout), logs.stderr).toMatchObject(Array(5).fill({ service: 'mail' }));
    expect(touched()).toEqual([]);
  });

  test('restarts workers behind npm over a slow link, cuts no job, and leaves nothing there', async () => {
    const { sshd, app, server } = await startHost(3000);
    const host = sshd.alias({ Port: (await startProxy(sshd.port, links['30 ms'])).port });
    const [old, files, { env, touched }] = [app.living(), readdirSync(sshd.home), spy(server.home)];
    const flags = ['--service', 'mail', '--yes', '--watch', '0', '--assume-drains', '--ssh', host];
    const { code, stdout, stderr } = await hivetop(['restart', `pm2://?${patterns}`, ...flags], { env });
    expect([code, touched(), sshd.logins(), app.cutJobs()], stdout + stderr).toEqual([0, [], 1, []]);
    await eventually(() => app.living().length === 2);
    expect(app.living().filter((pid) => old.includes(pid))).toEqual([]);
    await eventually(() => processesUnder(sshd).length === 0);
    expect(readdirSync(sshd.home)).toEqual(files);
  });

  test('with no shell it is watched, if its folder is named', async () => {
    const [{ server }, { host }] = await Promise.all([startHost(50), startSshd(['ForceCommand /usr/sbin/nologin'])]);
    const { env, touched } = spy(server.home);
    const top = (url) => hivetop(['top', '--json', url, '--ssh', host], { env });
    const [named, unnamed, wrong] = await Promise.all([server.url, 'pm2://', `${server.url}/none`].map(top));
    expect(JSON.parse(named.stdout || 'null')?.workers, named.stderr).toMatchObject(
      Array(2).fill({ host, state: 'running' }),
    );
    expect([unnamed.code, unnamed.stderr, touched()]).toEqual([3, expect.stringMatching(/no shell.*full path/), []]);
    expect(wrong.stderr).toContain('ssh: connect failed: open failed; nothing listens there');
  });

  test('where none runs, none is started', async () => {
    const sshd = await startSshd();
    mkdirSync(join(sshd.home, '.pm2'));
    const { code, stderr } = await hivetop(['top', '--json', 'pm2://', '--ssh', sshd.host]);
    expect([code, stderr]).toEqual([3, expect.stringContaining(`${sshd.home}/.pm2`)]);
    expect(existsSync(join(sshd.home, '.pm2/rpc.sock'))).toBe(false);
  });
});
