import { describe, expect, test } from 'vitest';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { createHorizonApp } from '../support/horizon.ts';
import { eventually } from '../support/processes.ts';

async function queue({ url }, verb, ...flags) {
  const { code, stdout, stderr } = await hivetop(['queue', verb, url, ...flags]);
  return { code, stdout, text: stdout + stderr };
}

const failedJobs = async (app, ...flags) => JSON.parse((await queue(app, 'failed', '--json', ...flags)).stdout);

/** Three jobs have failed, every queue is empty, and the fault has been mended. */
async function afterIncident(options = {}) {
  const app = await createHorizonApp(options);
  const prefix = options.prefix ?? 'shop_horizon:';
  app.deploy("define('MAIL_IS_BROKEN', true);");
  const broken = await app.startMaster();
  const ids = await app.push({ count: 3 });
  await eventually(async () => (await app.client.zcard(`${prefix}failed_jobs`)) === 3);
  broken.signal('SIGTERM');
  await broken.exited;
  app.deploy('');
  return { app, ids, prefix };
}

describe.concurrent("Horizon's failed jobs", () => {
  test('they are found by their exception, and "all" retries each only once', async () => {
    const { app, ids, prefix } = await afterIncident();
    await app.startMaster();
    const failed = await failedJobs(app, '--error', 'no mailer');
    expect(failed).toMatchObject(
      Array(3).fill({
        queue: 'default',
        name: 'App\\Jobs\\SendMail',
        state: 'failed',
        error: 'LogicException: no mailer',
      }),
    );
    expect((await queue(app, 'failed', '--id', failed[0].id)).text).toMatch(/#0 .*jobs\.php/);

    expect((await queue(app, 'retry', '-q', 'default', '--all', '--limit', '1', '-y')).text).toContain(
      'retried 1 of 1',
    );
    const rest = await queue(app, 'retry', '-q', 'default', '--all', '-y');
    expect(rest.text).toMatch(/1 job already retried is left out[\s\S]*retried 2 of 2/);
    await eventually(() => app.runs().length === 3);
    const again = await queue(app, 'retry', '-q', 'default', '--all', '-y');
    expect([again.code, again.text]).toEqual([2, expect.stringContaining('3 jobs already retried are left out')]);
    expect(
      app
        .runs()
        .map(({ id }) => id)
        .sort(),
    ).toEqual(ids);

    // Horizon follows the copy as it does its own.
    const [retry] = await eventually(async () => {
      const retries = JSON.parse(await app.client.hget(prefix + failed[0].id, 'retried_by'));
      return retries[0].status === 'completed' && retries;
    });
    expect(await app.client.hmget(prefix + retry.id, 'name', 'queue')).toEqual(['App\\Jobs\\SendMail', 'default']);
    expect((await queue(app, 'retry', '--id', failed[0].id, '-y')).text).toMatch(
      /would run once more[\s\S]*retried 1 of 1/,
    );
    await eventually(() => app.runs().length === 4);
  });

  test.each([
    ['shop_horizon:', 'laravel_database_'],
    ['my_shop_horizon:', 'my-shop-database-'],
    ['horizon:', ''],
  ])(
    'with every queue empty, a retry under %j finds the queues under %j, and leaves no key elsewhere',
    async (prefix, queuePrefix) => {
      const { app } = await afterIncident({ prefix, queuePrefix });
      await app.startMaster();
      expect((await queue(app, 'retry', '--name', 'SendMail', '-y')).text).toContain('retried 3 of 3');
      await eventually(async () => app.runs().length === 3 && (await app.client.keys('*queues:*')).length === 0);
    },
  );

  test('where the prefix of the queues cannot be found, nothing is retried until the URL names it', async () => {
    const { app } = await afterIncident({ queuePrefix: 'own:' });
    expect((await queue(app, 'retry', '--name', 'SendMail', '-y')).text).toContain('their prefix cannot be found');
    await app.startMaster();
    const lost = await queue(app, 'retry', '--name', 'SendMail', '-y');
    expect([lost.code, lost.text]).toEqual([1, expect.stringContaining('&horizon=shop_horizon:')]);
    expect(await app.client.keys('*queues:*')).toEqual([]);
    const named = { url: `${app.url}?prefix=own:&horizon=shop_horizon:` };
    expect((await queue(named, 'retry', '--name', 'SendMail', '-y')).text).toContain('retried 3 of 3');
    await eventually(() => app.runs().length === 3);
  });

  test('a delete is undone byte for byte', async () => {
    const { app, prefix } = await afterIncident();
    const [{ id }] = await failedJobs(app);
    const stored = () => Promise.all([app.client.hgetall(prefix + id), app.client.zscore(`${prefix}failed_jobs`, id)]);
    const before = await stored();
    const { backup } = jsonLines((await queue(app, 'delete', '-q', 'default', '--all', '-y', '--json')).stdout).at(-1);
    expect([await stored(), await app.client.zcard(`${prefix}recent_failed_jobs`)]).toEqual([[{}, null], 0]);
    expect((await queue(app, 'restore', '--file', backup, '-y')).text).toContain('restored 3 of 3');
    expect([await stored(), (await app.client.ttl(prefix + id)) > 86_400]).toEqual([before, true]);
  });
});

test('a pause holds until the queue is resumed, and one that would stop other queues is refused', async () => {
  const app = await createHorizonApp({
    supervisors: { mailer: { queue: ['mail'], maxProcesses: 1 }, rest: { queue: ['high', 'low'], maxProcesses: 1 } },
  });
  await app.startMaster();
  // A worker that is still booting has no handler for the pause.
  await app.push({ queue: 'mail' });
  await eventually(() => app.runs().length === 1);
  const refused = await queue(app, 'pause', '-q', 'high', '-y');
  expect([refused.code, refused.text]).toEqual([2, expect.stringContaining('low would be paused too')]);

  expect((await queue(app, 'pause', '-q', 'mail', '-y')).text).toContain('1 supervisor paused');
  await app.push({ queue: 'mail', count: 2 });
  const { queues, findings } = await topJson(app.url);
  expect([queues.find(({ name }) => name === 'mail'), findings]).toMatchObject([
    { paused: true, waiting: 2 },
    [{ kind: 'unserved', text: expect.stringContaining('2 jobs waiting, and supervisor mailer is paused on') }],
  ]);
  expect((await queue(app, 'resume', '-q', 'mail', '-y')).code).toBe(0);
  await eventually(() => app.runs().length === 3);

  const worker = (verb) => hivetop(['worker', verb, app.url, '--service', 'horizon', '--yes', '--allow-downtime']);
  expect((await worker('quiet')).stdout).toContain('2 supervisors paused');
  expect((await hivetop(['restart', app.url, '--service', 'mailer', '-y'])).stderr).toContain('its master is paused');
  const scaled = await hivetop(['scale', app.url, '--service', 'mailer', '--count', '3', '-y']);
  expect([scaled.code, scaled.stderr]).toEqual([2, expect.stringContaining('Horizon decides by its own config')]);
  expect((await worker('resume')).stdout).toContain('2 supervisors running');
});
