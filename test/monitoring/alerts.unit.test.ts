import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Alerts } from '../../src/monitoring/alerts.ts';
import { parseListenAddress } from '../../src/monitoring/metrics-server.ts';
import { asChatText } from '../../src/monitoring/webhook.ts';

const errors = {
  id: 'errors service a',
  kind: 'errors',
  scope: 'service',
  rowId: 'a',
  subject: 'a',
  text: 'a: failing',
};

/** Each phase is [seconds, finding or null]. Gives "SECOND EVENT" for each alert, and the alerts. */
function play(...phases) {
  const alerts = new Alerts();
  const seen = [];
  let time = 0;
  for (const [seconds, finding] of phases) {
    const findings = finding ? [{ since: time, onset: 'known', unknown: false, ...finding }] : [];
    for (let left = seconds; left > 0; left--, time += 1000) seen.push(...alerts.step({ findings, time }));
  }
  return { seen, events: seen.map((alert) => `${alert.time / 1000} ${alert.event}`) };
}

test('a finding is told once when raised and once when cleared', () => {
  const { seen, events } = play([60, errors], [3000, null]);
  expect(events).toEqual(['5 raised', '74 cleared']);
  expect(seen.map(({ text }) => text)).toEqual(['a: failing', 'over after 59s: a: failing']);
});

test('one that was already so at the start lasted at least as long as it was seen', () => {
  const { seen } = play([60, { ...errors, onset: 'unknown' }], [60, null]);
  expect(seen[1].text).toBe('over after at least 59s: a: failing');
});

test('a blip is not told', () => {
  expect(play([3, errors], [60, null], [3, errors], [60, null]).events).toEqual([]);
});

test('a finding that comes and goes every few seconds is one alert', () => {
  const flaps = Array.from({ length: 100 }, (_, at) => [3, at % 2 ? null : errors]);
  expect(play(...flaps, [60, null]).events).toEqual(['8 raised', '311 cleared']);
});

test('one that comes back every minute is cleared later each time, until it stays raised', () => {
  const flaps = Array.from({ length: 120 }, (_, at) => (at % 2 ? [50, null] : [10, errors]));
  expect(play(...flaps).seen.map(({ event }) => event)).toEqual(['raised', 'cleared', 'raised', 'cleared', 'raised']);
});

test('a source that goes from slow to lost is one alert', () => {
  const source = (kind) => ({ ...errors, id: `${kind} source r`, kind, scope: 'source', rowId: 'r' });
  expect(play([20, source('stale')], [40, source('unreachable')], [20, null]).events).toEqual([
    '5 raised',
    '74 cleared',
  ]);
});

test('a finding that went out of sight is not said to be over', () => {
  const { seen } = play([10, errors], [300, { ...errors, unknown: true }], [20, null]);
  expect(seen.map(({ text }) => text)).toEqual(['a: failing', 'can no longer be judged: a: failing']);
});

test('whatever a finding does, raised and cleared take turns, and it ends cleared', () => {
  fc.assert(
    fc.property(fc.array(fc.integer({ min: 1, max: 40 }), { maxLength: 20 }), (lengths) => {
      const { seen } = play(...lengths.map((seconds, at) => [seconds, at % 2 ? null : errors]), [601, null]);
      expect(seen.map(({ event }) => `${event} `).join('')).toMatch(/^(raised cleared )*$/);
    }),
  );
});

test("a service's name calls nobody in a chat", () => {
  expect(asChatText('<!channel> & @here <http://x|y>')).toBe('&lt;!channel&gt; &amp; @\u2060here &lt;http://x|y&gt;');
});

test.each([
  ['9464', '127.0.0.1'],
  [':9464', '127.0.0.1'],
  ['0.0.0.0:9464', '0.0.0.0'],
  ['[::1]:9464', '::1'],
])('--metrics %s binds to %s', (text, host) => {
  expect(parseListenAddress(text)).toEqual({ host, port: 9464 });
});

test.each(['', 'localhost', '70000', 'http://localhost:9464', '::1:9464'])('--metrics "%s" is refused', (text) => {
  expect(() => parseListenAddress(text)).toThrow('needs PORT or HOST:PORT');
});
