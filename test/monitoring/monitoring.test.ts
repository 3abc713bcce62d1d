import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, test } from 'vitest';
import { Webhook } from '../../src/monitoring/webhook.ts';
import { createBullQueue } from '../support/bullmq.ts';
import { hivetop, jsonLines, startHivetop } from '../support/cli.ts';
import { eventually, freePort, onCleanup, startServer, tempDir } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { sidekiqApp } from '../support/sidekiq.ts';

const rules = join(import.meta.dirname, '../../examples/alert-rules.yml');
const promtool = (args, input) => execFileSync('promtool', args, { input, encoding: 'utf8', stdio: 'pipe' });

/** `answer` gives the status for each post, counted from 0, or nothing to leave it hanging. */
async function startWebhook(answer = () => 200) {
  const hook = { taken: [], tries: 0 };
  const server = createServer(async (request, response) => {
    const body = JSON.parse(await text(request));
    const status = answer(hook.tries++);
    if (status === 200) hook.taken.push({ ...body, path: request.url, login: request.headers.authorization });
    if (status) response.writeHead(status).end();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onCleanup(() => server.close().closeAllConnections());
  return Object.assign(hook, { url: `http://127.0.0.1:${server.address().port}/hooks/TOPSECRET` });
}

async function startExporter(...args) {
  const run = startHivetop(['record', ...args, '--metrics', '0']);
  const [, url] = await eventually(() => /serving metrics at (\S+)/.exec(run.stderr));
  return { run, url, scrape: async () => (await fetch(url)).text() };
}

async function startPrometheus(target) {
  const [folder, port] = [tempDir(), await freePort()];
  const scrape = { job_name: 'hivetop', static_configs: [{ targets: [new URL(target).host] }] };
  const config = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [rules],
    scrape_configs: [scrape],
  };
  writeFileSync(join(folder, 'config.yml'), JSON.stringify(config));
  const args = [
    `--config.file=${folder}/config.yml`,
    `--storage.tsdb.path=${folder}`,
    `--web.listen-address=127.0.0.1:${port}`,
  ];
  await startServer('prometheus', args, port);
  return async (query) => {
    const reply = await fetch(`http://127.0.0.1:${port}/api/v1/query?${new URLSearchParams({ query })}`);
    return (await reply.json()).data.result.map(({ metric, value }) => ({ ...metric, value: Number(value[1]) }));
  };
}

describe.concurrent('--metrics', { timeout: 180_000 }, () => {
  test('Prometheus reads true figures of two systems, and nothing of a source that is lost', async ({ expect }) => {
    const server = await startRedis();
    const name = 'a "quoted\\ queue';
    await (await createBullQueue(server, { name })).add(7);
    const app = sidekiqApp(server);
    await app.start();
    for (let id = 0; id < 12; id++) await app.push('WorkJob', [id]);
    const { url, scrape } = await startExporter(server.url);
    const query = await startPrometheus(url);
    const becomes = (asked, wanted) =>
      eventually(async () => expect(await query(asked)).toMatchObject(wanted) ?? true, 60_000);

    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
    await becomes('hivetop_queue_waiting_jobs{system="bullmq"}', [{ queue: name, value: 7 }]);
    await becomes('hivetop_system_jobs_total', [{ value: 12 }]);
    await becomes('hivetop_service_workers{service="shop"}', [{ value: 1 }]);
    await becomes('ALERTS{alertname="JobsNotDone",scope="queue"}', [{ subject: name, kind: 'unserved' }]);
    const page = await scrape();
    expect(promtool(['check', 'metrics'], page)).toBe('');
    expect(page).not.toMatch(/hivetop_worker_|notifications/);

    await server.kill();
    await becomes('ALERTS{alertname="SourceLost"}', [{ source: server.url }]);
    expect(await query('{__name__=~"hivetop_(queue|service|system)_.*"}')).toEqual([]);
  });

  test('series by worker are there when asked for', async ({ expect }) => {
    const server = await startRedis();
    const { pid } = await sidekiqApp(server).start();
    const { scrape } = await startExporter(server.url, '--worker-metrics');
    const page = await eventually(async () => /hivetop_worker_cpu_cores/.test(await scrape()) && scrape(), 40_000);
    expect(page).toMatch(
      new RegExp(`^hivetop_worker_memory_bytes\\{service="shop",worker="[^"]+:${pid}"\\} \\d{8,9}$`, 'm'),
    );
    expect(promtool(['check', 'metrics'], page)).toBe('');
  });

  test('a port that is taken is one clear line', async ({ expect }) => {
    const server = await startRedis();
    const { code, stderr } = await hivetop(['record', server.url, '--metrics', `${server.port}`]);
    expect([code, stderr]).toEqual([2, expect.stringMatching(/^hivetop: cannot serve metrics on \d+: .*in use.*\n$/)]);
  });

  test('promtool takes the example rules', ({ expect }) => {
    expect(promtool(['check', 'rules', rules])).toContain('SUCCESS: 6 rules found');
  });
});

describe.concurrent('alerts', { timeout: 180_000 }, () => {
  test('--notify and check --follow tell of a finding once when raised and once when cleared', async ({ expect }) => {
    const server = await startRedis();
    const queue = await createBullQueue(server, { name: '<!channel>' });
    await queue.add(3);
    const hook = await startWebhook((tries) => (tries < 2 ? 503 : 200));
    const recorder = startHivetop(['record', server.url], { env: { HIVETOP_NOTIFY: hook.url } });
    const follower = startHivetop(['check', server.url, '--follow', '--json']);
    const ofQueue = (alerts) => alerts.filter(({ kind }) => kind === 'unserved');
    const bothHave = (count) =>
      [hook.taken, jsonLines(follower.stdout)].every((alerts) => ofQueue(alerts).length >= count);
    await eventually(() => bothHave(1), 80_000);
    await queue.startWorker();
    await eventually(() => bothHave(2), 80_000);

    for (const run of [recorder, follower]) run.signal('SIGTERM');
    expect([await recorder.exited, await follower.exited]).toEqual([0, 0]);
    const told = ['raised', 'cleared'].map((event) => ({ event, subject: '<!channel>', since: null }));
    expect([ofQueue(hook.taken), ofQueue(jsonLines(follower.stdout))]).toMatchObject([told, told]);
    expect(ofQueue(hook.taken)[0].text).toMatch(/^hivetop: queue &lt;!channel&gt;: /);
    expect(recorder.stderr).toContain('the webhook failed (HTTP 503)');
    expect(recorder.stderr + recorder.stdout).not.toContain('TOPSECRET');
  });

  test('a bad URL is refused and not repeated', async ({ expect }) => {
    const { url } = await startRedis();
    const { code, stderr } = await hivetop(['record', url, '--notify', 'chat.example/hooks/TOPSECRET']);
    expect([code, stderr]).toEqual([2, 'hivetop: --notify needs an http or https URL\n']);
  });

  test('an alert that the webhook refuses holds up no other, and a login in the URL is sent', async ({ expect }) => {
    const hook = await startWebhook((tries) => (tries === 0 ? 400 : 200));
    const notices = [];
    const webhook = new Webhook(hook.url.replace('//', '//me:p%40ss@'), (notice) => notices.push(notice));
    for (const number of [1, 2, 3]) webhook.post({ number });
    await eventually(() => hook.taken.length === 2);
    const sent = { path: '/hooks/TOPSECRET', login: `Basic ${btoa('me:p@ss')}` };
    expect(hook.taken).toEqual([2, 3].map((number) => ({ number, ...sent })));
    expect(notices).toEqual(['the webhook refused an alert (HTTP 400); check the URL']);
  });

  test('a webhook that hangs holds nothing up, and what did not reach it is counted', async ({ expect }) => {
    const hook = await startWebhook(() => undefined);
    const notices = [];
    const webhook = new Webhook(hook.url, (notice) => notices.push(notice));
    for (let number = 0; number < 1500; number++) webhook.post({ number });
    await webhook.close();
    expect(notices).toEqual(['1,500 alerts did not reach the webhook']);
  });
});
