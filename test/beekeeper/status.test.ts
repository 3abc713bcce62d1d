import { hostname } from 'node:os';
import { describe, test, vi } from 'vitest';
import { beekeeperName, busUrl, startBeekeeper, startBus, supervisorClass } from '../support/beekeeper.ts';
import { connectBus, tellSupervisor } from '../support/beekeeper-app/bus.mjs';
import { hivetop } from '../support/cli.ts';
import { eventually, onCleanup } from '../support/processes.ts';
import { cart, mail, top, untilBusy, watch } from './helpers.ts';

console.log(`The Beekeeper tests run on ${beekeeperName}.`);

describe.concurrent(`status, on ${beekeeperName}`, () => {
  test('shows a steady 50 calls/s with CPU and memory, and errors as an upper bound', async ({ expect }) => {
    const app = await startBeekeeper({ main: { [cart]: 2, [mail]: 1 } });
    app.load(cart, 50);
    const fleet = await eventually(async () => {
      const now = await top(app);
      expect(now.service(cart).jobsPerSec).toBeGreaterThan(45);
      expect(now.service(cart).jobsPerSec).toBeLessThan(55);
      expect(now.service(cart).cpuPercent).toBeGreaterThan(0);
      return now;
    }, 30_000);
    expect(fleet.service(cart)).toMatchObject({ workers: 2, expectedWorkers: 2, errorsPerSec: 0 });
    expect(fleet.service(cart).memoryBytes).toBeGreaterThan(1e6);
    expect(fleet.service(mail)).toMatchObject({ workers: 1, jobsPerSec: 0 });
    const workers = fleet.workers.filter((row) => row.service === cart);
    expect(workers.map((row) => row.pid).sort((a, b) => a - b)).toEqual(await app.pids(cart));
    expect(workers[0]).toMatchObject({ host: hostname(), pool: 'main', state: 'running' });
    expect((await top(app, '-c', 'Shop::Cart')).services.map((row) => row.name)).toEqual([cart]);

    const [old] = await app.pids(mail);
    app.deploy(mail, 'failing');
    process.kill(old, 'SIGTERM');
    await eventually(async () => (await app.pids(mail)).some((pid) => pid !== old));
    app.load(mail, 10);
    const failing = await eventually(async () => {
      const now = await top(app);
      return now.service(mail).errorsPerSec > 10 && now;
    });
    expect(failing.service(mail).bounds.errorsPerSec).toBe('atMost');
    expect(failing.findings.map((finding) => finding.text).join()).toContain('up to 100% of jobs failing');
  });

  test('a handler that hangs shows as stuck, never with its old rates, and recovers', async ({ expect }) => {
    const app = await startBeekeeper({ main: { [cart]: 2 } });
    const { service } = await watch(app.url);
    app.load(cart, 100);
    await eventually(() => service(cart)?.metrics.jobsPerSec > 90);
    const release = app.hang(cart);
    const stuck = await eventually(() => service(cart).workers.find((row) => row.state === 'stuck'));
    expect(stuck.metrics.jobsPerSec).toBeNull();
    expect(stuck.reason).toMatch(/^no report for \d+s/);

    const tableRow = async () => (await app.table()).find((row) => Number(row.pid) === stuck.pid);
    await eventually(async () => (await tableRow()).cpu < 0.3);
    expect(Number((await tableRow()).cps)).toBeGreaterThan(20);
    const [fleet, check] = await Promise.all([top(app), hivetop(['check', app.url])]);
    expect(fleet.workers.find((row) => row.pid === stuck.pid)).toMatchObject({ state: 'stuck', jobsPerSec: null });
    expect([check.code, check.stdout]).toEqual([
      1,
      expect.stringContaining(`1 worker stuck: ${hostname()}:${stuck.pid}`),
    ]);

    release();
    await eventually(() => service(cart).workers.every((row) => row.state === 'running'));
  });

  test('calls of 12 s that all fail show as they are, and as no stuck worker', async ({ expect }) => {
    const app = await startBeekeeper({ main: { [cart]: 1 } });
    const call = () => app.call(cart, 'work', { ms: 12_000, fail: true });
    const timer = setInterval(call, 15_000);
    onCleanup(() => clearInterval(timer));
    const { service, findings, session } = await watch(app.url);
    const seen = [];
    session.fleet.subscribe(() => seen.push({ ...service(cart).metrics, findings: findings() }));
    call();
    const check = await hivetop(['check', app.url]);
    expect([check.code, check.stdout]).toEqual([1, expect.stringContaining('of jobs failing')]);
    expect(check.stdout).not.toContain('stuck');
    const from = seen.length + 2;
    await eventually(() => seen.length > from + 15, 40_000);
    for (const { loadPercent, errorsPerSec, findings } of seen.slice(from)) {
      expect([loadPercent > 60, errorsPerSec > 0]).toEqual([true, true]);
      expect(findings).not.toContain('stuck');
    }
  });

  test('a killed worker is a crash, its replacement gives no false zero, and a missing one is found', async ({
    expect,
  }) => {
    const app = await startBeekeeper({ main: { [cart]: 2 } });
    app.load(cart, 60);
    await untilBusy(app, cart);
    vi.stubEnv('BEEKEEPER_CONFIG_DIR', app.env.BEEKEEPER_CONFIG_DIR);
    const { session, service, findings } = await watch(app.url);
    await session.sample({ confirmed: true });
    vi.unstubAllEnvs();
    const rates = new Set();
    session.fleet.subscribe(() => service(cart).workers.map((row) => rates.add(row.metrics.jobsPerSec)));

    const [first, second] = await app.pids(cart);
    process.kill(first, 'SIGKILL');
    await eventually(
      () => service(cart).crashes.length > 0 && service(cart).workers.every((row) => row.metrics.jobsPerSec),
    );
    expect(service(cart).crashes.map((crash) => crash.reason)).toEqual([`pid ${first} ended without a clean exit`]);
    expect(service(cart).workerCount).toBe(2);
    expect([rates.has(null), rates.has(0)]).toEqual([true, false]);

    app.deploy(cart, 'broken');
    process.kill(second, 'SIGTERM');
    await eventually(() => findings().includes('only 1 of 2 workers running'));
    expect(service(cart).crashes).toHaveLength(1);
  });

  test('works with a supervisor that does not answer, and says what is missing', async ({ expect }) => {
    const app = await startBeekeeper({ main: { [cart]: 3 } });
    app.load(cart, 30);
    process.kill((await app.pids(supervisorClass))[0], 'SIGSTOP');
    const fleet = await eventually(async () => {
      const now = await top(app);
      return now.service(cart).jobsPerSec > 27 && now;
    }, 40_000);
    expect(fleet.service(cart)).toMatchObject({ workers: 3, cpuPercent: null, memoryBytes: null });
    expect(fleet.stderr).toContain('no supervisor answers');
    const restart = await hivetop(['restart', app.url, '-c', cart, '--yes']);
    expect([restart.code, restart.stderr]).toEqual([
      2,
      expect.stringContaining('supervisor of pool main does not answer'),
    ]);
  });

  test('counts malformed messages, and lets no escape code through', async ({ expect }) => {
    const broker = await startBus();
    const url = new URL(busUrl(broker.port));
    const bus = { bus_id: 'backend-1', bus_role: 'backend', host: url.hostname, port: broker.port };
    const client = await connectBus({ ...bus, username: url.username, password: decodeURIComponent(url.password) });
    const timer = setInterval(() => {
      for (const junk of ['{"method', '[]', '{"method":"_bkpr.supervisor.worker_status","params":{"pid":{}}}']) {
        client.publish('req/backend/_bkpr/supervisor', junk);
      }
      const names = { class: '\x1b[2JEvil\x1b]0;title\x07', host: 'h\x1b[31m', pool: 'p\n', pid: 7 };
      tellSupervisor(client, bus, 'worker_status', { ...names, cps: '2.00', err: 'NaN', load: '-1', queue: [] });
    }, 500);
    onCleanup(() => {
      clearInterval(timer);
      client.end(true);
    });
    const { code, stdout, stderr } = await hivetop(['top', '--json', busUrl(broker.port)]);
    expect(code).toBe(0);
    expect(JSON.parse(stdout).workers).toMatchObject([
      { service: 'Evil', host: 'h', pool: 'p ', jobsPerSec: 2, errorsPerSec: null, loadPercent: null },
    ]);
    expect(stderr).toMatch(/\d+ malformed status messages skipped/);
  });
});
