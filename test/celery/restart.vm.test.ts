import { readFileSync } from 'node:fs';
import { describe, test, vi } from 'vitest';
import { keepers } from '../containers/keepers.ts';
import { inGuest } from '../matrix/guest.ts';
import { celeryApp, celeryAppFile } from '../support/celery.ts';
import { startRedis } from '../support/servers.ts';
import { systemManager, uniqueName } from '../systemd/support.ts';
import { guest } from '../test-host/guest.ts';
import { expectExactRestart } from './rollout.ts';

vi.setConfig({ testTimeout: 900_000 });

const command = 'python3 /usr/bin/celery -A shop worker -c 2 --without-mingle'.split(' ');

/** Redis and the producer run here, and the workers in the guest. */
async function setUp() {
  const redis = await startRedis();
  const app = celeryApp(redis);
  const cwd = await inGuest.makeFolder({ 'shop.py': readFileSync(celeryAppFile, 'utf8') });
  await guest.share(redis.port);
  const [BROKER, LEDGER] = [app.env.BROKER, app.env.LEDGER].map((url) => url.replace('127.0.0.1', guest.address));
  return { url: redis.url, app, cwd, env: { BROKER, LEDGER, C_FORCE_ROOT: '1' } };
}

describe('a restart of Celery runs each task once', () => {
  test('under systemd, which would signal every process of the unit', async ({ expect, onTestFinished }) => {
    const { url, app, cwd, env } = await setUp();
    const settings = {
      ExecStart: `${command.join(' ')} -n shop%i@%%h`,
      WorkingDirectory: cwd,
      Environment: Object.entries(env).map((pair) => pair.join('=')),
      TimeoutStopSec: 1,
    };
    const unit = await systemManager().keep(uniqueName('shop'), settings, 2);
    onTestFinished(unit.end, 120_000);
    expect(await expectExactRestart(expect, app, [url, unit.url()])).toContain('quiet it through Celery');
  });

  test.for(Object.keys(keepers))('under %s', async (name, { expect, onTestFinished }) => {
    const { url, app, cwd, env } = await setUp();
    const more = name === 'Docker' ? { network_mode: 'bridge' } : {};
    const { source, end } = await (await keepers[name]()).keep({ name: 'shop', command, cwd, count: 2, env, more });
    onTestFinished(end, 120_000);
    expect(await expectExactRestart(expect, app, [url, source])).toContain('quiet it through Celery');
  });
});
