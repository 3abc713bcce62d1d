import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';
import { hivetop } from './cli.ts';
import { eventually } from './processes.ts';
import { startProxy } from './proxy.ts';
import { faultInRecording } from './recorded.ts';

/**
 * The faults that every source must ride out. `setUp` runs once and gives:
 * - `server`: from startServer, with a steady workload that carries on after the server restarts;
 * - `url(port)`: the source's URL, with `port` in place of `server.port` (or of `port`, if that is given too);
 * - `rate`: the workload's jobs a second, or `read(snapshot)` and `rate` for another steady figure;
 * - optionally `afterRestart()`, to bring the workload back, and `steadyMs`, how long the figure takes to show.
 */
export function describeFaults(name, setUp) {
  let started;
  const system = () => {
    started ??= setUp();
    return started;
  };

  /** Watches through a relay, and keeps every figure that was shown as current. */
  async function watch() {
    const {
      server,
      port = server.port,
      url,
      rate,
      read = (snapshot) => snapshot.totals.metrics.jobsPerSec,
      steadyMs = 30_000,
    } = await system();
    const proxy = await startProxy(port);
    const session = await Session.open({ ...defaultSettings, sources: [url(proxy.port)] });
    onTestFinished(() => session.close());
    const snapshot = () => session.fleet.snapshot;
    const isConnected = () => snapshot().sources[0].state === 'connected';
    const shown = [];
    session.fleet.subscribe(() => isConnected() && read(snapshot()) !== null && shown.push(read(snapshot())));
    return {
      proxy,
      shown,
      snapshot,
      steady: () =>
        eventually(() => isConnected() && read(snapshot()) > rate * 0.6 && read(snapshot()) < rate * 1.4, steadyMs),
      async stale() {
        await eventually(() => !isConnected(), 12_000);
        expect(faultInRecording(session)).toBe(null);
        const { services, queues, totals, findings } = snapshot();
        expect(services.length + queues.length).toBeGreaterThan(0);
        expect(services.filter((service) => service.state !== 'stale')).toEqual([]);
        expect(totals.metrics.jobsPerSec).toBeNull();
        expect(findings[0].text).toMatch(/no data for \d+s/);
      },
    };
  }

  async function restart() {
    const { server, afterRestart } = await system();
    await server.restart();
    await afterRestart?.();
  }

  describe(`${name} under faults`, { timeout: 150_000 }, () => {
    test('a link that is slow, then cut in mid-reply, shows as stale, and never as a spike or a zero', async () => {
      const { rate } = await system();
      const { proxy, shown, steady, stale } = await watch();
      await steady();
      shown.length = 0;
      for (const mode of ['slow', 'cut']) {
        proxy.mode = mode;
        await stale();
        proxy.mode = 'pass';
        await steady();
      }
      expect(Math.min(...shown)).toBeGreaterThan(0);
      expect(Math.max(...shown)).toBeLessThan(rate * 3);
    });

    test('a frozen server shows as stale, and recovers', async () => {
      const { server } = await system();
      const { steady, stale } = await watch();
      await steady();
      server.signal('SIGSTOP');
      try {
        await stale();
      } finally {
        server.signal('SIGCONT');
      }
      await steady();
    });

    test('a server that is killed, or down at the start, is found again with no spike', async () => {
      const { server, url, port = server.port, rate } = await system();
      const running = await watch();
      await running.steady();
      await server.kill();
      await running.stale();

      const late = await watch();
      await eventually(() => late.snapshot().findings[0]?.kind === 'unreachable');
      const { code, stderr } = await hivetop(['top', '--json', url(port)]);
      expect([code, stderr.trimEnd().split('\n').length]).toEqual([3, 1]);

      running.shown.length = 0;
      await restart();
      await Promise.all([running.steady(), late.steady()]);
      await sleep(2000);
      for (const figure of [...running.shown, ...late.shown]) {
        expect(figure).toBeGreaterThanOrEqual(0);
        expect(figure).toBeLessThan(rate * 3);
      }
    });
  });
}
