import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';

const patienceMs = 300_000;

/** Waits until Celery, and each keeper among `sources`, shows these workers as one row each. */
export function awaitWorkers(sources, count, systems = 1) {
  return eventually(async () => {
    const top = await topJson(...sources, '--window', '0');
    const isWhole = (row) => row.state === 'running' && row.systems.includes('Celery') && row.systems.length >= systems;
    if (top.workers.length === count && top.workers.every(isWhole)) return top;
    throw new Error(`the workers are not there: ${JSON.stringify(top)}`);
  }, patienceMs);
}

/**
 * Restarts `count` workers of two processes each, under a backlog that keeps tasks prefetched, with one task scheduled
 * beyond the restart. Each task must run exactly once, and none may be left to wait out the visibility timeout.
 * `systems` is how many must know each worker. Gives what the command said.
 */
export async function expectExactRestart(expect, app, sources, { count = 2, systems = 2, flags = [] } = {}) {
  const [before] = await Promise.all([
    awaitWorkers(sources, count, systems),
    app.send('work', [-1], { countdown: 3600 }),
  ]);
  expect(before.services).toMatchObject([{ workers: count }]);
  const backlog = app.keepBacklog(12 * count, { seconds: 0.5 });
  await eventually(async () => (await app.client.hlen('unacked')) > 4 * count, patienceMs);

  const run = await hivetop(['restart', ...sources, '--all', '--yes', '--json', '--watch', '0', ...flags]);
  const sent = await backlog.stop();
  const said = run.stdout + run.stderr;
  expect([run.code, jsonLines(run.stdout).at(-1)], said).toMatchObject([
    0,
    { outcome: 'done', restarted: { length: count } },
  ]);

  const numbers = Array.from({ length: sent }, (_, number) => number);
  await eventually(async () => (await app.ledger()).length >= sent, 60_000).catch(() => {});
  expect([await app.ledger('start'), await app.ledger('end')], said).toEqual([numbers, numbers]);
  const after = await awaitWorkers(sources, count, systems);
  const began = Date.parse(before.time);
  expect(after.workers.filter(({ startedAt }) => Date.parse(startedAt) < began)).toEqual([]);
  expect(after.queues).toMatchObject([{ name: 'celery', waiting: 0, delayed: 1 }]);
  expect(await app.client.hlen('unacked')).toBe(1);
  expect(await app.client.keys('*hivetop.reply*')).toEqual([]);
  expect(await app.client.exists('hivetop:celery:suspended')).toBe(0);
  return said;
}
