import { expect, test } from 'vitest';
import { busUrl, startBeekeeper } from '../support/beekeeper.ts';
import { eventually } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { cart, watch } from './helpers.ts';

test('over 1 Mbit/s, a flood of logs says what it skips, and leaves the figures live', async () => {
  const app = await startBeekeeper({ main: { [cart]: 1 } });
  const proxy = await startProxy(app.brokers[0].port, links['1 Mbit/s']);
  const { session } = await watch(busUrl(proxy.port));
  const seen = { notices: [], worstLagMs: 0, states: new Set() };
  const sink = {
    entry: ({ time }) => Object.assign(seen, { worstLagMs: Math.max(seen.worstLagMs, Date.now() - time) }),
    notice: (...words) => seen.notices.push(words.join(' ')),
  };
  await session.readLogs({ history: 0, follow: true, sink });
  session.fleet.subscribe(() => seen.states.add(session.fleet.snapshot.sources[0].state));
  app.flood(60_000, 1000);
  await eventually(() => seen.notices.filter((text) => text.includes('skipped the entries from')).length >= 2, 55_000);
  expect(seen.worstLagMs).toBeLessThan(12_000);
  expect([...seen.states]).toEqual(['connected']);
});
