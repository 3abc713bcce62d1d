import { describe, test } from 'vitest';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually, onCleanup } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { startRedis } from '../support/servers.ts';
import { fillFailures, keepBeating, sidekiqApp } from '../support/sidekiq.ts';
import { database, watch } from './fixtures.ts';

/** Two services on one set of counters. Each does 9 jobs a second, and a third of billing's fail. */
async function billingAndShop(failure) {
  const redis = await startRedis();
  const app = sidekiqApp(redis);
  await Promise.all([
    app.start({ tag: 'billing', queues: ['invoices'] }),
    app.start({ tag: 'shop', queues: ['orders'] }),
  ]);
  app.feed(9, { queue: 'orders' });
  app.feed(6, { queue: 'invoices' });
  const timer = setInterval(
    () => app.push('FailJob', ['declined'], { queue: 'invoices', ...failure }).catch(() => {}),
    333,
  );
  onCleanup(() => clearInterval(timer));
  await eventually(async () => (await app.client.get('stat:failed')) > 15, 60_000);
  return { url: redis.url, check: (service) => hivetop(['check', redis.url, '-c', service]) };
}

describe.concurrent('Sidekiq', { timeout: 120_000 }, () => {
  test('a service that shares its counters is blamed for the failures on its own queues', async ({ expect }) => {
    const { url, check } = await billingAndShop({});
    const [billing, shop, { services, totals }] = await Promise.all([
      check('billing'),
      check('shop'),
      topJson(url, '--window', '12'),
    ]);
    expect(billing).toMatchObject({ code: 1, stdout: expect.stringMatching(/billing.*fail|fail.*billing/) });
    expect(shop.code, shop.stdout).toBe(0);
    expect(services.map(({ name, bounds }) => [name, bounds.errorsPerSec])).toEqual([
      ['billing', 'atLeast'],
      ['shop', 'atMost'],
    ]);
    // Retries fail too, so the rate rises from three a second.
    expect(services[0].errorsPerSec).toBeGreaterThan(Math.max(2.4, 0.85 * totals.errorsPerSec));
  });

  test('no service passes while failures that are stored nowhere may be its own', async ({ expect }) => {
    const { check } = await billingAndShop({ retry: false });
    for (const { code, stdout } of await Promise.all([check('billing'), check('shop')]))
      expect(code, stdout).not.toBe(0);
  });

  test('its figures stay live while a large dead set is read over a thin link', async ({ expect, onTestFinished }) => {
    const { server, client } = await database();
    await fillFailures(client, 'dead', 1200, 0);
    await keepBeating(client, [{}]);
    const proxy = await startProxy(server.port, links['1 Mbit/s']);
    const { session, fleet } = await watch(`redis://127.0.0.1:${proxy.port}`, { onTestFinished });
    const states = new Set();
    session.fleet.subscribe(() => states.add(session.fleet.snapshot.sources[0].state));
    await client.lpush('queue:default', '{}');
    await eventually(() => fleet().queues[0].waiting === 1);
    expect([fleet().queues[0].failed, fleet().sources[0].progress]).toEqual([
      null,
      expect.stringContaining('dead set'),
    ]);
    await eventually(() => fleet().queues[0].failed === 1200, 60_000);
    expect([...states]).toEqual(['connected']);
  });
});
