import { expect, test, vi } from 'vitest';
import { defaultSettings } from '../../src/config/settings.ts';
import { planRestart } from '../../src/operations/restart/plan.ts';
import { Session } from '../../src/session.ts';
import { hivetop } from '../support/cli.ts';
import { eventually, onCleanup } from '../support/processes.ts';
import { serveJson } from './stand-ins.ts';

const Labels = { 'com.docker.compose.project': 'shop', 'com.docker.compose.service': 'mail' };
const StartedAt = new Date(Date.now() - 100_000).toISOString();

/** An engine with two containers. No request whose path matches `hangs` is answered until `release`. */
async function serveSlowEngine(hangs) {
  const held = [];
  let events;
  const answer = (path) => {
    const [, id, what] = /^\/containers\/(\w+)\/(\w+)$/.exec(path) ?? [];
    if (what === 'stats') return { memory_stats: { usage: 1000 } };
    if (what === 'json')
      return { Name: `/${id}`, Config: { Labels, Cmd: ['worker'] }, State: { Status: 'running', StartedAt } };
    return {
      '/version': { ApiVersion: '1.41' },
      '/_ping': {},
      '/info': { ID: 'engine', Name: 'app-1' },
      '/containers/json': ['one', 'two'].map((Id) => ({ Id, Names: [`/${Id}`], Labels, State: 'running' })),
    }[path];
  };
  const { socketPath } = await serveJson(({ pathname }, reply) => {
    const path = pathname.replace(/^\/v[\d.]+/, '');
    if (path === '/events') events = reply;
    else if (engine.hangs?.test(path)) held.push(() => reply.end(JSON.stringify(answer(path) ?? {})));
    else return answer(path);
    return reply.writeHead(200).flushHeaders();
  });
  const engine = {
    hangs,
    url: `docker://${socketPath}`,
    announce: (ID) =>
      events.write(`${JSON.stringify({ Action: 'update', Actor: { ID }, timeNano: Date.now() * 1e6 })}\n`),
    release() {
      engine.hangs = null;
      for (const send of held.splice(0)) send();
    },
  };
  return engine;
}

async function watch({ url }) {
  const session = await Session.open({ ...defaultSettings, sources: [url] });
  onCleanup(() => session.close());
  const seen = () => {
    const { sources, workers } = session.fleet.whole();
    return [sources[0].state, ...workers.map(({ pool, state, metrics }) => `${pool} ${state} ${metrics.memoryBytes}`)];
  };
  const awaitRows = (...expected) => vi.waitFor(() => expect(seen()).toEqual(expected), { timeout: 20_000 });
  return { session, awaitRows };
}

test.concurrent('a container whose inspection hangs loses only its own figures, until it answers', async () => {
  const engine = await serveSlowEngine(null);
  const { session, awaitRows } = await watch(engine);
  await awaitRows('connected', 'one running 1000', 'two running 1000');
  engine.hangs = /\/two\//;
  engine.announce('two');
  await awaitRows('connected', 'one running 1000', 'two stuck null');
  expect(planRestart(session, { all: true }).leftOut).toMatchObject([
    { row: { pool: 'two' }, reason: 'Docker does not answer for two' },
  ]);
  engine.release();
  await awaitRows('connected', 'one running 1000', 'two running 1000');
}, 90_000);

test.concurrent('one that hangs from the start is shown as the list has it, and is not acted on', async () => {
  const { url } = await serveSlowEngine(/\/two\//);
  const check = await hivetop(['check', url]);
  expect([check.code, check.stdout]).toEqual([1, expect.stringMatching(/mail: 1 worker stuck: two.*does not answer/)]);
  const scale = await hivetop(['scale', url, '--service', 'mail', '--count', '1', '--dry-run']);
  expect([scale.code, scale.stderr]).toEqual([2, expect.stringContaining('Docker does not answer for two')]);
}, 90_000);

test.concurrent('an engine that answers nothing is still lost as a whole', async () => {
  const engine = await serveSlowEngine(null);
  const { session, awaitRows } = await watch(engine);
  await awaitRows('connected', 'one running 1000', 'two running 1000');
  engine.hangs = /./;
  engine.announce('two');
  expect(await eventually(() => session.fleet.whole().workers.every(({ stale }) => stale))).toBe(true);
}, 90_000);
