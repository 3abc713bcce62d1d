// The guest is a second machine: it has its own name, pids, files and clock.
import { readdirSync } from 'node:fs';
import { hostname } from 'node:os';
import { beforeAll, expect, test } from 'vitest';
import { secret, startDocker, startKubernetes } from '../containers/keepers.ts';
import { inGuest } from '../matrix/guest.ts';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { eventually, onCleanup, tempDir } from '../support/processes.ts';
import { processesUnder, sshClient, startSshd } from '../support/sshd.ts';
import { startPool } from '../support/supervisord.ts';
import { guest } from '../test-host/guest.ts';
import { spy } from './spy.ts';

const patterns = { start: '^start', ok: '^done' };
const slowMs = 120_000;

beforeAll(() => sshClient().include(guest.sshConfig));

/** Watches, reads and restarts the service `mail`, whose one worker is the guest's `worker`. */
async function expectKept(source, host, figures, env = {}) {
  const spied = spy('/run');
  async function run(command, ...flags) {
    const args = [command, source, '--json', '--ssh', host, ...flags];
    const { code, stdout, stderr } = await hivetop(args, { env: { ...spied.env, ...env } });
    expect([code, stdout.includes(secret)], stdout + stderr).toEqual([0, false]);
    return stdout;
  }
  const workers = await eventually(async () => {
    const { workers } = JSON.parse(await run('top'));
    return workers[0]?.state === 'running' && workers;
  }, slowMs);
  expect(workers).toMatchObject([{ service: 'mail', ...figures }]);
  expect(jsonLines(await run('logs'))).toContainEqual(expect.objectContaining({ service: 'mail', message: 'start 1' }));

  const flags = ['--service', 'mail', '--yes', '--watch', '0', '--assume-drains', '--allow-downtime'];
  expect(jsonLines(await run('restart', ...flags)).at(-1)).toMatchObject({ outcome: 'done' });
  expect(spied.touched()).toEqual([]);
  return jsonLines(await run('logs', '-n', '1000')).map(({ message }) => message);
}

const measured = { cpuPercent: expect.any(Number), memoryBytes: expect.any(Number) };

test('Supervisords on two hosts are one fleet, and each worker is measured on its own', async () => {
  const config = `[supervisord]
    [unix_http_server]\nfile=%(here)s/socket
    [rpcinterface:supervisor]\nsupervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
    [program:work]\ncommand=sh -c "worker; echo bye"\nstopasgroup=true`;
  const folder = await inGuest.makeFolder({ config: config.replace(/^ +/gm, '') });
  onCleanup(() => guest.sh(`kill $(cat ${folder}/supervisord.pid)`));
  const [{ server }, sshd] = await Promise.all([
    startPool(),
    startSshd(),
    guest.sh(`cd ${folder} && supervisord -c config`),
  ]);
  const sources = [`supervisor://${folder}/socket?ssh=guest`, `supervisor://${server.socket}?ssh=${sshd.host}`];
  const { services, workers } = await eventually(async () => {
    const fleet = await topJson(...sources);
    return fleet.workers.every(({ cpuPercent }) => cpuPercent !== null) && fleet;
  }, slowMs);
  expect(services).toMatchObject([{ name: 'work', workers: 3 }]);
  expect(workers.map(({ host }) => host).sort()).toEqual([guest.hostname, hostname(), hostname()].sort());
});

test("Docker's default socket there", async () => {
  const docker = await startDocker();
  const { project, end } = await docker.keep({ name: 'mail', command: ['worker'], count: 1 });
  const source = `docker://?${new URLSearchParams({ project, ...patterns })}`;
  expect(await expectKept(source, 'guest', measured)).toContain('drained');
  await end();
});

test("Kubernetes, with the host's own kubectl and login, which leaves nothing there", async () => {
  const cluster = await startKubernetes();
  const { source, end } = await cluster.keep({ name: 'mail', command: ['worker'], count: 1, patterns });
  const temporary = tempDir();
  const sshd = await startSshd([], { ...cluster.env, TMPDIR: temporary });
  await expectKept(source, sshd.host, {}, { KUBECONFIG: '/dev/null' });
  await eventually(() => processesUnder(sshd).length === 0 && readdirSync(temporary).length === 0);
  await end();
});

test.each([
  ['docker://', 'tester@guest', /permission denied on .*docker\.sock; join the docker group/],
  ['kubernetes://', 'guest', /kubectl was not found/],
])('%s as %s is one line with the reason', async (source, host, reason) => {
  await guest.docker();
  const { code, stderr } = await hivetop(['top', '--json', source, '--ssh', host]);
  expect([code, stderr.trimEnd().split('\n')]).toEqual([3, [expect.stringMatching(reason)]]);
});

test('a log file that is closed to the account says so', async () => {
  const folder = await inGuest.makeFolder({ 'app.log': 'line\n' });
  await guest.sh(`chmod 600 ${folder}/app.log`);
  const { code, stderr } = await hivetop(['logs', `file://${folder}/app.log`, '--ssh', 'tester@guest']);
  expect([code, stderr.trimEnd().split('\n')]).toEqual([3, [expect.stringMatching(/permission denied/)]]);
});
