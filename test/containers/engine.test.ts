import { createHash } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { hivetop, topJson } from '../support/cli.ts';
import { tempDir } from '../support/processes.ts';
import { serveEngine, serveJson } from './stand-ins.ts';

const ago = (seconds) => new Date(Date.now() - seconds * 1000).toISOString();

function container(service, number, state = {}, { policy = 'always', project = 'shop', labels = {} } = {}) {
  return {
    Id: `${project}${service}${number}`,
    Name: `/${project}-${service}-${number}`,
    Config: {
      Cmd: ['node', 'main.js', '--password=hunter2'],
      Env: ['PASSWORD=hunter2'],
      Labels: { 'com.docker.compose.project': project, 'com.docker.compose.service': service, ...labels },
    },
    HostConfig: { RestartPolicy: { Name: policy } },
    State: { Status: 'running', StartedAt: ago(100), ...state },
  };
}

const exited = (ExitCode, more) => ({ Status: 'exited', ExitCode, FinishedAt: ago(90), ...more });
const top = async (engine) => topJson(`docker://${engine.socketPath}`, '--window', '0');

test.for([
  ['1.41', '1.12', '1.41'],
  ['1.52', '1.24', '1.44'],
  ['1.60', '1.50', '1.50'],
])('an engine with API %s, and none before %s, is asked in %s', async ([ApiVersion, MinAPIVersion, chosen]) => {
  const engine = await serveEngine([container('mail', 1)], { ApiVersion, MinAPIVersion });
  expect((await top(engine)).workers).toHaveLength(1);
  expect(new Set(engine.paths.map((path) => path.split('/')[1]))).toEqual(new Set(['version', `v${chosen}`]));
});

test('a project shows its troubles, and neither a finished task, a one-off nor a secret as one', async () => {
  const fleet = await top(
    await serveEngine([
      container('mail', 1),
      container('mail', 2, exited(137, { OOMKilled: true }), { policy: 'no' }),
      container('mail', 3, {}, { labels: { 'com.docker.compose.oneoff': 'True' } }),
      container('migrate', 1, exited(0), { policy: 'no' }),
      container('video', 1, { Health: { Status: 'unhealthy' } }),
      container('video', 1, {}, { project: 'blog' }),
    ]),
  );
  expect(fleet.workers.map(({ name, state, reason }) => [name, state, reason]).sort()).toEqual([
    ['blog-video-1', 'running', null],
    ['shop-mail-1', 'running', null],
    ['shop-mail-2', 'failed', 'out of memory'],
    ['shop-migrate-1', 'stopped', 'exit 0'],
    ['shop-video-1', 'stuck', 'its health check fails'],
  ]);
  expect(new Set(fleet.findings.map(({ subject }) => subject))).toEqual(new Set(['mail', 'shop/video']));
  expect(JSON.stringify(fleet)).not.toContain('hunter2');
});

test('a check waits for output that is slow to come, and finds the errors in it', async () => {
  const worker = container('mail', 1);
  worker.Config.Tty = true;
  const engine = await serveEngine([worker], undefined, (reply, follows) => {
    const timer = follows
      ? setInterval(() => reply.write(`${ago(0)} failed\n`), 100)
      : setTimeout(() => reply.end(), 4000);
    reply.on('close', () => clearInterval(timer));
  });
  const { stdout } = await hivetop(['check', '--json', `docker://${engine.socketPath}?ok=done&fail=failed`]);
  expect(JSON.parse(stdout).findings).toMatchObject([{ kind: 'errors' }]);
});

test("docker:// finds the engine as Docker's own command does", async () => {
  const { socketPath } = await serveEngine([container('mail', 1)]);
  const folder = tempDir();
  const meta = join(folder, 'contexts/meta', createHash('sha256').update('desk').digest('hex'), 'meta.json');
  mkdirSync(dirname(meta), { recursive: true });
  writeFileSync(meta, JSON.stringify({ Endpoints: { docker: { Host: `unix://${socketPath}` } } }));
  writeFileSync(join(folder, 'config.json'), '{"currentContext":"desk"}');
  for (const env of [
    { DOCKER_HOST: `unix://${socketPath}` },
    { DOCKER_HOST: '', DOCKER_CONTEXT: '', DOCKER_CONFIG: folder },
  ])
    expect((await hivetop(['top', '--window', '0', 'docker://'], { env })).stdout).toContain('mail');
});

async function expectOneLine(source, cause, options) {
  const { code, stderr } = await hivetop(['top', source], options);
  expect([code, stderr.trimEnd().split('\n')]).toEqual([3, [expect.stringContaining(cause)]]);
}

test('one line tells of a socket that is not there, or not an engine', async () => {
  await expectOneLine(`docker://${tempDir()}/none.sock`, 'is Docker running?');
  await expectOneLine(`docker://${(await serveJson(() => undefined)).socketPath}`, 'not a Docker engine');
});

test('one line tells of a missing kubectl', async () => {
  const env = { PATH: tempDir(), KUBECONFIG: join(tempDir(), 'none') };
  await expectOneLine('kubernetes://prod/shop', 'kubectl was not found', { env });
  await expectOneLine('redis://cache?kubernetes=me@prod/shop', 'kubectl was not found', { env });
});
