import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, test, vi } from 'vitest';
import { serveMetrics } from '../../src/monitoring/metrics-server.ts';
import { Webhook } from '../../src/monitoring/webhook.ts';
import { SimulatedFleet, start } from '../recording/simulated-fleet.ts';
import { eventually, onCleanup } from '../support/processes.ts';

test('scrapes share one page until there is a new snapshot, and the page has had its rest', async () => {
  const clock = vi.spyOn(performance, 'now').mockReturnValue(0);
  onCleanup(() => clock.mockRestore());
  const { snapshot, readings, thresholds } = new SimulatedFleet({ workers: 2 }).poll(start);
  const readSlowly = vi.fn(() => {
    clock.mockReturnValue(performance.now() + 1000);
    return readings;
  });
  const fleet = { snapshot, readings: readSlowly };
  const server = await serveMetrics({ fleet, settings: { thresholds } }, '0', true);
  onCleanup(server.close);
  const scrape = async () => (await fetch(server.url)).text();

  const pages = await Promise.all(Array.from({ length: 20 }, scrape));
  fleet.snapshot = { ...snapshot, workers: [] };
  expect([...new Set([...pages, await scrape()])]).toEqual([expect.stringContaining('hivetop_worker_state')]);
  expect(readSlowly).toHaveBeenCalledTimes(1);
  clock.mockReturnValue(2001);
  expect(await scrape()).not.toContain('hivetop_worker_state');
  clock.mockRestore();
});

test.for([
  [1000, []],
  [5000, ['4,000 alerts left out while the webhook was behind']],
])('of %i alerts at once, the webhook gets the first and the newest, 1,000 in all', async ([count, wanted]) => {
  const [taken, notices] = [[], []];
  const server = createServer(async (request, response) => {
    taken.push((await json(request)).number);
    response.end();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onCleanup(() => server.close().closeAllConnections());
  const webhook = new Webhook(`http://127.0.0.1:${server.address().port}/`, (text) => notices.push(text));
  const numbers = Array.from({ length: count }, (_, at) => at);
  for (const number of numbers) webhook.post({ number });
  await eventually(() => taken.length === 1000, 60_000);
  await webhook.close();
  expect([taken, notices]).toEqual([[0, ...numbers.slice(-999)], wanted]);
});
