import { Agent } from 'node:http';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { readPod } from '../../src/systems/keepers/kubernetes/pods.ts';
import { PodUsage, parseQuantity } from '../../src/systems/keepers/kubernetes/usage.ts';
import { WatchedList } from '../../src/systems/keepers/kubernetes/watched-list.ts';
import { matchesSelector } from '../../src/systems/keepers/kubernetes/workloads.ts';
import { RemoteClock } from '../../src/systems/kit/remote-clock.ts';
import { distinctSources, sameServer } from '../../src/systems/registry.ts';
import { parseClusterAddress } from '../../src/transports/cluster-address.ts';
import { JsonApi } from '../../src/transports/json-api.ts';
import { eventually } from '../support/processes.ts';
import { serveJson } from './stand-ins.ts';

const [startedAt, finishedAt] = ['2030-01-01T00:00:00Z', '2030-01-01T00:01:00Z'];

function pod(status, metadata = {}) {
  const owner = { kind: 'ReplicaSet', name: 'mail-5f7', controller: true };
  const worker = {
    name: 'app',
    args: ['node', 'main.js', '--password=hunter2'],
    env: [{ name: 'KEY', value: 'hunter2' }],
  };
  const object = {
    metadata: {
      uid: 'u',
      name: 'mail-5f7-x',
      labels: { 'pod-template-hash': '5f7' },
      ownerReferences: [owner],
      ...metadata,
    },
    spec: { containers: [{ name: 'istio-proxy' }, worker] },
    status: { conditions: [{ type: 'Ready', status: 'True' }], containerStatuses: [{ name: 'app', ...status }] },
  };
  return readPod(object, new RemoteClock()).pod;
}

async function apiOf(answer) {
  const { socketPath, paths } = await serveJson(answer);
  const api = new JsonApi(new Agent(), { socketPath });
  onTestFinished(() => api.close());
  return { api, paths };
}

const running = { state: { running: { startedAt } } };
const killed = { terminated: { exitCode: 137, reason: 'OOMKilled', startedAt, finishedAt } };

test.for([
  [running, {}, 'running', undefined],
  [running, { deletionTimestamp: finishedAt }, 'draining', 'its pod is being deleted'],
  [{ state: killed }, {}, 'failed', 'out of memory'],
  [
    { state: { waiting: { reason: 'CrashLoopBackOff' } }, lastState: killed },
    {},
    'failed',
    'CrashLoopBackOff: out of memory',
  ],
  [{ state: { waiting: { reason: 'ImagePullBackOff' } } }, {}, 'failed', 'ImagePullBackOff'],
  [{ state: { waiting: { reason: 'ContainerCreating' } } }, {}, 'starting', 'ContainerCreating'],
])('a pod is read by its worker, not its sidecar: %j %j', ([status, metadata, state, reason]) => {
  const read = pod(status, metadata);
  expect([read.service, read.containerName, read.state, read.reason]).toEqual(['mail', 'app', state, reason]);
  expect(JSON.stringify(read)).not.toContain('hunter2');
});

test('no JSON in the place of a pod or its status throws', () => {
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      for (const read of [readPod(value, new RemoteClock()).pod, pod({ state: value, lastState: value })])
        expect(read.state).toBeTypeOf('string');
    }),
  );
});

test('quantities are read with their units', () => {
  const texts = ['250m', '2000000n', '13Ki', '2Mi', '3k', '1e3', '2', '', '-1', '1X'];
  expect(texts.map(parseQuantity)).toEqual([
    0.25,
    expect.closeTo(0.002, 9),
    13_312,
    2 ** 21,
    3000,
    1000,
    2,
    null,
    null,
    null,
  ]);
});

test('selectors match as kubectl has them', () => {
  const selectors = ['', 'app=mail', 'app==mail, tier', 'app in (video, mail),!canary', 'zone!=a', 'zone notin (a)'];
  const others = ['app=video', 'zone', '!app', 'app notin (mail)', 'app=mail,tier=web', 'constructor'];
  expect([...selectors, ...others].filter((one) => matchesSelector(one, { app: 'mail', tier: 'jobs' }))).toEqual(
    selectors,
  );
});

test('a context may hold slashes and colons', () => {
  const amazon = 'arn:aws:eks:eu-west-1:1:cluster/prod';
  expect([amazon, `${amazon}/shop`, '/shop', 'prod'].map(parseClusterAddress)).toEqual([
    { context: amazon },
    { context: amazon, namespace: 'shop' },
    { namespace: 'shop' },
    { context: 'prod' },
  ]);
});

test('services of one name in two namespaces are two servers, and a default may be either', () => {
  const [prod, staging] = ['redis://cache?kubernetes=c/prod', 'redis://cache?kubernetes=c/staging'];
  expect([sameServer(prod, staging), distinctSources([prod, staging, prod])]).toEqual([false, [prod, staging]]);
  expect(['kubernetes://', 'kubernetes://c/staging'].map((url) => sameServer(url, 'kubernetes://c/prod'))).toEqual([
    true,
    false,
  ]);
});

// The test cluster has no metrics-server.
test("a stand-in metrics-server gives the worker's own figures, and none of an earlier run", async () => {
  const containers = [
    { name: 'istio-proxy', usage: { cpu: '1', memory: '1Gi' } },
    { name: 'app', usage: { cpu: '250m', memory: '2Mi' } },
  ];
  const { api } = await apiOf(() => ({
    items: [{ metadata: { name: 'mail-5f7-x' }, timestamp: finishedAt, containers }],
  }));
  const usage = new PodUsage(api, new RemoteClock(), 'shop', undefined);
  await usage.update();
  expect(await eventually(() => usage.of(pod(running)))).toEqual({ cpuPercent: 25, memoryBytes: 2 ** 21 });
  expect(usage.of(pod({ state: { running: { startedAt: '2030-01-01T00:02:00Z' } } }))).toBeUndefined();
});

test('a list is read in pages, and anew when its watch is too old', async () => {
  const item = (uid) => ({ metadata: { uid, resourceVersion: '9' } });
  const lists = [
    { metadata: { resourceVersion: '1', continue: 'more' }, items: [item('a')] },
    { metadata: { resourceVersion: '1' }, items: [item('b')] },
    { metadata: { resourceVersion: '2' }, items: [item('b'), item('c')] },
  ];
  const { api } = await apiOf(({ searchParams }, reply) => {
    if (!searchParams.has('watch')) return lists.shift();
    const isOld = searchParams.get('resourceVersion') === '1';
    reply.writeHead(200).write(`${JSON.stringify({ type: isOld ? 'ERROR' : 'DELETED', object: item('b') })}\n`);
  });
  const list = new WatchedList(api, '/pods', undefined, () => true);
  await list.open();
  expect([...list.items.keys()]).toEqual(['a', 'b']);
  await eventually(() => [...list.items.keys()].join() === 'c');
});
