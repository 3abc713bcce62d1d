import { onTestFinished as onSerialTestFinished } from 'vitest';
import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';

/** An empty Redis, with a client on it. */
export async function database(args = []) {
  const server = await startRedis(args);
  return { server, url: server.url, client: redisClient(server) };
}

/** A live session, as the dashboard has, with its log stream in `logs`. A concurrent test gives its own hook. */
export async function watch(url, { history = 0, onTestFinished = onSerialTestFinished } = {}) {
  const session = await Session.open({ ...defaultSettings, sources: [url] });
  onTestFinished(() => session.close());
  await session.requireSources();
  const logs = [];
  await session.readLogs({ history, follow: true, sink: { entry: (entry) => logs.push(entry), notice() {} } });
  return { session, logs, fleet: () => session.fleet.publish() };
}
