import { expect, test } from 'vitest';
import { defaultSettings } from '../../src/config/settings.ts';
import { proposeRestart } from '../../src/operations/restart/plan.ts';
import { Session } from '../../src/session.ts';
import { eventually, onCleanup } from '../support/processes.ts';
import { serveJson } from './stand-ins.ts';

const Labels = { 'com.docker.compose.project': 'shop', 'com.docker.compose.service': 'mail' };

/** Watches an engine with two containers, of which the second has just exited with 0. */
async function watchBetweenRuns() {
  const running = { Status: 'running', StartedAt: new Date(Date.now() - 100_000).toJSON() };
  const states = { one: running, two: running };
  let events;
  const { socketPath } = await serveJson(({ pathname }, reply) => {
    const path = pathname.replace(/^\/v[\d.]+/, '');
    if (path === '/events') {
      events = reply;
      return reply.writeHead(200).flushHeaders();
    }
    const [, id] = /^\/containers\/(\w+)\/json$/.exec(path) ?? [];
    const HostConfig = { RestartPolicy: { Name: 'always' } };
    if (id) return { Name: `/${id}`, Config: { Labels, Cmd: ['worker'] }, HostConfig, State: states[id] };
    return {
      '/version': { ApiVersion: '1.41' },
      '/_ping': {},
      '/info': { ID: 'engine', Name: 'app-1' },
      '/containers/json': Object.keys(states).map((Id) => ({ Id })),
    }[path];
  });
  const change = (Action, state) => {
    states.two = state;
    events.write(`${JSON.stringify({ Action, Actor: { ID: 'two' }, timeNano: Date.now() * 1e6 })}\n`);
  };
  const session = await Session.open({ ...defaultSettings, sources: [`docker://${socketPath}`] });
  onCleanup(() => session.close());
  await session.requireSources();
  change('die', { ...running, Status: 'restarting', ExitCode: 0, FinishedAt: new Date().toJSON() });
  await eventually(() => session.fleet.whole().workers.some(({ state }) => state === 'stopped'));
  // The engine runs no script, and looking inside for one would outlast the wait that is tested.
  const controls = session.controls.bind(session);
  session.controls = (origin) => ({ ...controls(origin), prepare: undefined });
  return { session, startAgain: () => change('start', { Status: 'running', StartedAt: new Date().toJSON() }) };
}

test.concurrent('a restart that is planned between two runs of a container includes it', async () => {
  const { session, startAgain } = await watchBetweenRuns();
  const planned = proposeRestart(session, { all: true }, { assumeDrains: true });
  startAgain();
  expect(await planned).toMatchObject({ refusal: null, leftOut: [], services: [{ steps: [{}, {}] }] });
});

test.concurrent('one that does not come back is left out, and the other is then the last', async () => {
  const { session } = await watchBetweenRuns();
  expect(await proposeRestart(session, { all: true }, { assumeDrains: true })).toMatchObject({
    refusal: expect.stringContaining('would be left with no worker'),
    leftOut: [{ row: { pool: 'two' }, reason: 'it is stopped' }],
  });
});
