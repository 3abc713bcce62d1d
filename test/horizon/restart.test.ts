import { describe, expect, test } from 'vitest';
import { hivetop, jsonLines, startHivetop, topJson } from '../support/cli.ts';
import { createHorizonApp } from '../support/horizon.ts';
import { eventually } from '../support/processes.ts';
import { isAlive, startSupervisord } from '../support/supervisord.ts';

const two = { mailer: { queue: ['mail'], maxProcesses: 2 }, video: { queue: ['video'], maxProcesses: 1 } };
const idsOf = (runs) => runs.map(({ id }) => id).sort();

async function restart(urls, ...flags) {
  const { code, stdout, stderr } = await hivetop(['restart', ...urls, '--yes', '--watch', '0', ...flags]);
  return { code, text: stdout + stderr };
}

/** As Horizon's manual has it. */
async function underSupervisord(supervisors) {
  const app = await createHorizonApp({ supervisors });
  const program = { command: app.command.join(' '), autorestart: true, redirect_stderr: true, stopwaitsecs: 3600 };
  const keeper = await startSupervisord({ 'shop-horizon': program });
  await app.awaitMasters();
  return { app, keeper, urls: [app.url, keeper.url] };
}

/** Starts a job that outlasts the start of a restart, with more behind it. Gives a check that each ran once. */
async function load(app, longMs = 7000) {
  const queue = 'mail';
  const ids = await app.push({ queue, ms: longMs });
  await eventually(() => app.runs('start').length > 0);
  ids.push(...(await app.push({ queue, ms: 400, count: 40 })));
  return async () => {
    await eventually(() => app.runs().length >= ids.length, 60_000);
    expect([idsOf(app.runs('start')), idsOf(app.runs())]).toEqual([ids.toSorted(), ids.toSorted()]);
  };
}

describe.concurrent('restarting Horizon', { timeout: 180_000 }, () => {
  test('alone, its supervisors are restarted, once the gap is accepted', async () => {
    const app = await createHorizonApp({ supervisors: { mailer: two.mailer } });
    const master = await app.startMaster();
    const refused = await restart([app.url], '--all');
    expect(refused.code).toBe(2);
    expect(refused.text).toMatch(/Gap +its workers take no job from the stop until .* may run for 1m/);
    expect(refused.text).toContain('mailer would be left with no worker for a while');
    expect((await restart([app.url], '--service', 'horizon', '--allow-downtime')).text).toContain(
      'mailer would lose its last worker, and nothing is known to start another',
    );

    const ranOnce = await load(app);
    const [{ pid }] = app.runs('start');
    const { code, text } = await restart([app.url], '--all', '--allow-downtime');
    expect([code, isAlive(pid), isAlive(master.pid)], text).toEqual([0, false, true]);
    await ranOnce();
  });

  test('with two hosts there is no downtime, and workers that cannot boot fail the rollout', async () => {
    const app = await createHorizonApp({ supervisors: { mailer: { ...two.mailer, maxProcesses: 1 } } });
    for (const host of ['app-1', 'app-2']) await app.startMaster(host);
    const ranOnce = await load(app);
    const good = await restart([app.url], '--service', 'mailer');
    expect([good.code, good.text]).toEqual([0, expect.stringContaining('2 of 2 workers replaced')]);
    await ranOnce();

    app.deploy("in_array('horizon:work', $argv) && exit(1);");
    await app.push({ queue: 'mail', ms: 300, count: 400 });
    const bad = await restart([app.url], '--service', 'mailer', '--timeout', '15');
    expect([bad.code, bad.text]).toEqual([1, expect.stringMatching(/no job.*though jobs are waiting/)]);
  });

  test('under Supervisord it is one set of rows, and one step replaces the master and all inside it', async () => {
    const { app, keeper, urls } = await underSupervisord(two);
    const ranOnce = await load(app);
    const top = await topJson(...urls);
    expect(top.services.map(({ name, workers }) => `${name} ${workers}`)).toEqual([
      'mailer 2',
      'shop-horizon 1',
      'video 1',
    ]);
    expect(top.workers.find(({ service }) => service === 'shop-horizon').systems).toEqual(['Supervisord', 'Horizon']);
    expect(top.workers.map(({ memoryBytes }) => memoryBytes > 0)).toEqual([true, true, true]);
    expect(top.totals).toMatchObject({ workers: 3, jobsPerSec: top.services[0].jobsPerSec });
    expect(top.totals.bounds.jobsPerSec).toBeUndefined();
    const logs = jsonLines((await hivetop(['logs', '--json', ...urls])).stdout);
    expect(logs).toContainEqual(
      expect.objectContaining({ service: 'shop-horizon', message: expect.stringContaining('SendMail') }),
    );

    expect((await restart(urls, '--all')).text).toContain('mailer, video would be left with no worker for a while');
    const old = [...top.workers, ...app.runs('start')].map(({ pid }) => pid);
    const { code, text } = await restart(urls, '--all', '--allow-downtime');
    expect([code, text]).toEqual([0, expect.stringContaining('1 of 1 worker replaced')]);
    expect([old.filter(isAlive), await keeper.states()]).toEqual([[], ['RUNNING']]);
    await ranOnce();
  });

  test('a new master whose jobs all fail is not called healthy', async () => {
    const { app, urls } = await underSupervisord({ mailer: two.mailer });
    await app.push({ queue: 'mail', ms: 200, count: 900 });
    await eventually(() => app.runs().length > 5);
    app.deploy("define('MAIL_IS_BROKEN', true);");
    const { code, text } = await restart(urls, '--service', 'shop-horizon', '--allow-downtime');
    expect([code, text]).toEqual([1, expect.stringMatching(/with its replacement \d+% of jobs are failing/)]);
  });

  test("a job that outlasts its master's own wait is waited for, and a restart that gives up leaves no pause", async () => {
    const { app, keeper, urls } = await underSupervisord({ mailer: { ...two.mailer, timeout: 2 } });
    const [master] = await keeper.pids();
    const ids = await app.push({ queue: 'mail', ms: 35_000, timeout: 80 });
    await eventually(() => app.runs('start').length > 0);
    const impatient = await restart(urls, '--all', '--allow-downtime', '--timeout', '3');
    expect([impatient.code, impatient.text]).toEqual([
      1,
      expect.stringMatching(/may run for 1m 20s[\s\S]*takes jobs again/),
    ]);
    const [quick] = await app.push({ queue: 'mail' });
    await eventually(() => idsOf(app.runs()).includes(quick));

    const patient = restart(urls, '--all', '--allow-downtime');
    await eventually(() => !isAlive(master), 60_000);
    expect(idsOf(app.runs())).toEqual([...ids, quick]);
    expect(await patient).toMatchObject({ code: 0 });
  });

  test('a restart that is killed during the drain leaves a finding, and is finished by a second run', async () => {
    const { app, urls } = await underSupervisord({ mailer: two.mailer });
    const ranOnce = await load(app, 20_000);
    const first = startHivetop(['restart', ...urls, '--all', '--allow-downtime', '--yes']);
    await eventually(() => first.stdout.includes('left'), 60_000);
    await first.kill();
    const check = () => hivetop(['check', ...urls, '--window', '0']);
    const found = await eventually(() => check().then((run) => run.code === 1 && run.stdout));
    expect(found).toMatch(/queue mail: \d+ jobs? waiting, and Horizon is paused on \S+; /);
    const { code, text } = await restart(urls, '--all', '--allow-downtime');
    expect([code, text]).toEqual([0, expect.stringMatching(/\nmailer: before .*; after /)]);
    await ranOnce();
    expect((await check()).stdout).not.toContain('paused');
  });

  test('under hivetop run the new master starts first, so there is no gap', async () => {
    const app = await createHorizonApp({ supervisors: { mailer: two.mailer } });
    const pool = startHivetop(['run', '--name', 'shop', '--count', '1', '--to', app.url, '--', ...app.command]);
    try {
      await app.awaitMasters();
      const ranOnce = await load(app);
      const { services } = await topJson(app.url);
      expect(services.map(({ name, workers }) => `${name} ${workers}`)).toEqual(['mailer 2', 'shop 1']);
      const [{ pid }] = app.runs('start');
      const { code, text } = await restart([app.url], '--all');
      expect([code, isAlive(pid), text.includes('Gap')], text).toEqual([0, false, false]);
      await ranOnce();
    } finally {
      pool.signal('SIGTERM');
      await pool.exited;
    }
  });
});
