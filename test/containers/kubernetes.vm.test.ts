import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';
import { inGuest } from '../matrix/guest.ts';
import { hivetop } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { jobPayload } from '../support/sidekiq.ts';
import { guest } from '../test-host/guest.ts';
import { fleetOnce, hasRunning, keepMail, patienceMs, said } from './app.ts';
import { image, startKubernetes } from './keepers.ts';

vi.setConfig({ maxConcurrency: 3, testTimeout: 420_000 });

let cluster;
beforeAll(async () => {
  cluster = await startKubernetes();
});

/** The environment of a context `limited`, whose account may only do what `rules` allow. */
async function accountIn({ namespace, run, create }, rules) {
  const [metadata, apiVersion] = [{ name: 'limited' }, 'rbac.authorization.k8s.io/v1'];
  const subjects = [{ kind: 'ServiceAccount', name: 'limited', namespace }];
  await create(
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    { apiVersion, kind: 'Role', metadata, rules },
    {
      apiVersion,
      kind: 'RoleBinding',
      metadata,
      subjects,
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'limited' },
    },
  );
  return envWithToken((await run('create', 'token', 'limited')).trim());
}

function envWithToken(token) {
  const [file, name] = [join(tempDir(), 'config'), 'limited'];
  const contexts = [{ name, context: { cluster: 'c', user: name } }];
  writeFileSync(file, JSON.stringify({ users: [{ name, user: { token } }], contexts }));
  return { KUBECONFIG: `${cluster.env.KUBECONFIG}${delimiter}${file}` };
}

async function expectOneLine(args, env, cause) {
  const { code, stderr } = await hivetop(args, { env });
  expect([code, stderr.trimEnd().split('\n')]).toEqual([3, [expect.stringMatching(cause)]]);
}

describe('one line tells of', () => {
  test.for([
    ['a namespace that is not there', 'kubernetes://c/nowhere', /the cluster has no namespace nowhere/],
    ['a context that is not there', 'kubernetes://nowhere/default', /context.*nowhere/],
    ['a selector that cannot be read', 'kubernetes://c/default?selector=a b', /unable to parse/],
    ['a service that is not there', 'redis://cache?kubernetes=c/default', /services "cache" not found/],
  ])('%s', { retry: 2 }, ([, source, cause]) => expectOneLine(['top', source], cluster.env, cause));

  test('a login that has run out', { retry: 2 }, () =>
    expectOneLine(['top', 'kubernetes://limited/default'], envWithToken('old'), /log in again/),
  );

  test('an account that may not list pods', { retry: 2 }, async () => {
    const own = await cluster.makeNamespace();
    const env = await accountIn(own, []);
    await expectOneLine(['top', `kubernetes://limited/${own.namespace}`], env, /cannot list resource "pods"/);
  });
});

describe.concurrent('Kubernetes', () => {
  test('refuses what a disruption budget or a role forbids, and says why CPU is unknown', async (context) => {
    const { expect } = context;
    const mail = await keepMail(cluster, context);
    const old = (await mail.look()).living;
    const spec = { minAvailable: 2, selector: { matchLabels: { app: 'mail' } } };
    await mail.create({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name: 'mail' }, spec });
    for (const action of [['restart'], ['scale', '--count', '1']])
      expect(await mail.act(...action)).toEqual({ code: 2, text: expect.stringContaining('disruption budget') });

    const env = await accountIn(mail, [
      { apiGroups: [''], resources: ['pods', 'pods/log'], verbs: ['get', 'list', 'watch'] },
    ]);
    const source = mail.source.replace('//c/', '//limited/');
    await eventually(async () => (await hivetop(['logs', source], { env })).stdout.includes('start'), patienceMs);
    const { code, stdout, stderr } = await hivetop(['restart', source, '--service', 'mail', '--yes'], { env });
    expect([code, stdout + stderr]).toEqual([2, expect.stringContaining('pods/eviction')]);
    expect((await mail.look()).living).toEqual(old);

    const { workers, systems } = await fleetOnce(mail.source, hasRunning(2));
    expect([workers[0].cpuPercent, systems[0].unknown.cpuPercent]).toEqual([
      null,
      expect.stringContaining('no metrics-server'),
    ]);

    await mail.run('patch', 'pdb', 'mail', '--type=merge', '--patch={"spec":{"minAvailable":1}}');
    await eventually(async () => (await mail.act('restart', '--dry-run')).code === 0, patienceMs);
    const allowed = await mail.act('restart');
    expect([allowed.code, (await mail.look()).cutJobs], allowed.text).toEqual([0, []]);
  });

  test('restarts a worker in place beside its sidecar, which an eviction would stop too', async (context) => {
    const sidecar = { name: 'sql-proxy', image, imagePullPolicy: 'Never' };
    const mail = await keepMail(cluster, context, { count: 1, more: { containers: [sidecar] } });
    const { code, text } = await mail.act('restart', '--allow-downtime');
    const { cutJobs, lines } = await mail.look();
    context.expect([code, cutJobs], text).toEqual([0, []]);
    const restarts = await mail.run('get', 'pods', '--output=jsonpath={..restartCount}');
    context.expect(restarts).toBe('0 1');
    const logged = (await said('logs', mail.source, '-n', '1000')).text;
    context.expect(lines.filter((line) => logged.split(`${line}\n`).length !== 2)).toEqual([]);
  });

  test('reaches a Redis in the cluster, also after its pod was replaced', async ({ expect, onTestFinished }) => {
    // The guest has no Redis, so this machine's is copied there with its libraries.
    const cwd = await inGuest.makeFolder({ 'start.sh': 'LD_LIBRARY_PATH=. exec ./redis-server --save ""' });
    const script = `server=$(command -v redis-server); tar -ch --transform 's,.*/,,' "$server" $(ldd "$server" | grep -o '=> /[^ ]*' | cut -c4- | grep -v 'lib[cm].so\\|stdc++') 2>/dev/null`;
    await guest.sh(`tar -xm -C ${cwd}`, { input: execFileSync('sh', ['-c', script], { maxBuffer: 2 ** 28 }) });
    const { namespace, run, create, end } = await cluster.keep({
      name: 'redis',
      command: ['sh', 'start.sh'],
      cwd,
      count: 1,
    });
    onTestFinished(end, patienceMs);
    const spec = { selector: { app: 'redis' }, ports: [{ port: 7000, targetPort: 6379 }] };
    await create({ apiVersion: 'v1', kind: 'Service', metadata: { name: 'cache' }, spec });
    const session = await Session.open({
      ...defaultSettings,
      sources: [`redis://cache:7000?kubernetes=c/${namespace}`],
    });
    onTestFinished(() => session.close());

    for (const queue of ['mail', 'video']) {
      const commands = `sadd queues ${queue}\nlpush queue:${queue} '${JSON.stringify(jobPayload('WorkJob', [], { queue }))}'\n`;
      const send = [
        'exec',
        'deployment/redis',
        '--',
        'sh',
        '-c',
        'printf %squit\\\\n "$0" | nc 127.0.0.1 6379',
        commands,
      ];
      await eventually(async () => (await run(...send)).includes(':1'), patienceMs);
      const queues = () => session.fleet.snapshot.queues.map(({ name, waiting }) => [name, waiting]);
      await eventually(
        () => expect(queues(), session.fleet.snapshot.sources[0].error).toEqual([[queue, 1]]) ?? true,
        patienceMs,
      );
      await run('delete', 'pods', '--all');
    }
  });
});
