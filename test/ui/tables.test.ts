import fc from 'fast-check';
import stringWidth from 'string-width';
import { describe, expect, test, vi } from 'vitest';
import { keyEntries } from '../../src/ui/keys.ts';
import { madeUpSource } from './made-up-source.ts';
import { openView, sessionOn, smallFleet } from './view.ts';

const order = (view, pattern) =>
  view.lines().flatMap((line) => new RegExp(`^│ [> ][* ](${pattern}) `).exec(line)?.[1] ?? []);

describe('services', () => {
  test('shows totals, charts and a row for each service', async () => {
    const view = await openView(smallFleet());
    expect(view.lines()[0]).toMatch(/test:\/\/fleet CONNECTED .* WRITES ON/);
    expect(view.lines()[1]).toMatch(/2 services {3}5 workers {3}34\.0 jobs\/s {3}0\.0 errors\/s/);
    expect(view.text()).toMatch(/Jobs\/s ─+ now 34\.0/);
    expect(view.line(/ mail /)).toMatch(/mail +ok +3 +30\.0 .* 0\.0 .* 20% +15% +150M/);
  });

  test('puts trouble first, says it in a sentence, and keeps the cursor on its row', async () => {
    const fleet = smallFleet();
    const view = await openView(fleet);
    expect(view.cursor()).toContain('billing');
    fleet.workers[0].state = 'stuck';
    await view.waitFor('! STUCK');
    expect(order(view, 'mail|billing')).toEqual(['mail', 'billing']);
    expect(view.lines()[2]).toMatch(/! mail: .*stuck/);
    expect(view.cursor()).toContain('billing');
  });

  test('marks bounds, shows unknown as a dash, and says why in the details', async () => {
    const fleet = madeUpSource();
    fleet.addWorker('mail', { metrics: { cpuPercent: null }, bounds: { jobsPerSec: 'atLeast' } });
    fleet.report = { unknown: { cpuPercent: 'run hivetop on that machine' }, notices: ['3 messages were malformed'] };
    const view = await openView(fleet);
    expect(view.cursor()).toMatch(/≥10\.0 .* 20% +50M/);
    await view.press('d');
    expect(view.line(/│ CPU/)).toContain('unknown: run hivetop on that machine');
    expect(view.line(/│ Jobs\/s/)).toContain('at least');
    await view.press('escape', 'i');
    expect(view.text()).toContain('3 messages were malformed');
  });

  test('keeps the last figures of a lost source, dimmed and with their age, and recovers', async () => {
    const fleet = smallFleet();
    const view = await openView(fleet);
    fleet.failure = 'the server went away';
    await view.waitFor(/mail +\? STALE \d+s +3 +30\.0/);
    expect(view.lines()[0]).toContain('RETRY');
    expect(view.lines()[1]).toMatch(/5 unknown {3}- jobs\/s/);
    expect(view.text()).toContain('the server went away');
    expect(
      view
        .raw()
        .split('\n')
        .find((line) => line.includes('30.0')),
    ).toContain('\x1b[2mmail');
    fleet.failure = null;
    await view.waitFor(/mail +ok/);
  });

  test('tells a source that is down from one with nothing in it', async () => {
    const fleet = madeUpSource();
    fleet.failure = 'wrong password';
    const view = await openView(fleet);
    expect(view.line(/^│ test/)).toContain('wrong password');
    expect(view.lines()[1]).toContain('- workers');
    fleet.failure = null;
    await view.waitFor('│ test://fleet: nothing found; looked for made-up workers');
  });
});

describe('every table', () => {
  test("sorts by bkpr-top's letters and by the menu, and keeps the order across views", async () => {
    const view = await openView(smallFleet());
    await view.press('C');
    expect(order(view, 'mail|billing')).toEqual(['mail', 'billing']);
    expect(view.text()).toContain('JOBS/s▼');
    await view.press('C');
    expect(order(view, 'mail|billing')).toEqual(['billing', 'mail']);
    await view.press('3');
    expect(order(view, 'app-\\d')).toEqual(['app-2', 'app-1']);
    await view.press('2', 's', 'g', 'enter');
    expect(view.text()).toContain('SERVICE▲');
    for (const [key, title] of Object.entries({
      P: 'POOL',
      H: 'HOST',
      I: 'PID',
      M: 'MEM',
      E: 'ERR/s',
      U: 'CPU',
      L: 'LOAD',
    })) {
      await view.press(key);
      expect(view.text()).toMatch(new RegExp(`${title}[▲▼]`));
    }
  });

  test('filters as you type, inverts with !, and keeps the last good result', async () => {
    const view = await openView(smallFleet());
    await view.type('/MA');
    expect(order(view, 'mail|billing')).toEqual(['mail']);
    await view.type('(');
    expect(order(view, 'mail|billing')).toEqual(['mail']);
    expect(view.hints()).toContain('/MA(/');
    await view.press('backspace', 'home', '!', 'enter');
    expect(order(view, 'mail|billing')).toEqual(['billing']);
    await view.type('/zzz');
    await view.press('escape');
    expect(view.text()).toContain('Services (1 of 2)  /!MA/');
    await view.press('escape');
    expect(order(view, 'mail|billing')).toHaveLength(2);
  });

  test('stops and names a runaway filter', async () => {
    const fleet = smallFleet();
    fleet.addWorker(`${'a'.repeat(60)}!`);
    const view = await openView(fleet);
    await view.press('/');
    await view.send('\x1b[200~(a+)+$\x1b[201~');
    expect(view.text()).toContain('/(a+)+$/ was stopped');
    await view.press('enter', '2');
    expect(view.text()).toContain('Workers (6)');
  });

  test('does not take a filter for a runaway because the table is long', async () => {
    const fleet = smallFleet();
    const [worker] = fleet.workers;
    const service = 'a'.repeat(90);
    fleet.workers = Array.from({ length: 40_000 }, (_, pid) => ({ ...worker, service, pid, id: `w${pid}` }));
    const view = await openView(fleet, { startOnWorkers: true });
    await view.press('/');
    await view.send('\x1b[200~a+b|:39999\x1b[201~');
    expect(view.text()).toContain('Workers (1 of 40,000)');
  });

  test('opens the workers of a service, a host and a pool', async () => {
    const view = await openView(smallFleet());
    await view.press('down', 'enter');
    expect(view.text()).toContain('mail › Workers (3)');
    await view.press('3', 'down');
    expect(view.cursor()).toMatch(/app-2 +ok +2 +4\.0 .* 2\.0G .* billing/);
    await view.press('4', 'down', 'enter');
    expect(view.text()).toContain('money › Workers (2)');
    await view.press('escape');
    expect(view.cursor()).toContain('money');
  });

  test('drops a mark whose row has gone', async () => {
    const fleet = smallFleet();
    const view = await openView(fleet, { startOnWorkers: true });
    await view.press('space', 'down', 'space');
    expect(view.text()).toContain('2 marked');
    fleet.workers = fleet.workers.filter(({ pid }) => pid !== 103);
    await view.waitFor('1 marked');
    expect(view.cursor()).toMatch(/>\*billing .* 104/);
  });

  test('holds still while paused, and zooms', async () => {
    const fleet = smallFleet();
    const view = await openView(fleet);
    await view.press('p');
    const frozen = view.text();
    expect(frozen).toContain('FROZEN');
    expect(view.hints()).toContain('p unfreeze');
    fleet.addWorker('late');
    await view.refresh();
    expect(view.text()).toBe(frozen);
    await view.press('p', 'f');
    expect(view.text()).toContain('Services (3)');
    expect(view.text()).not.toMatch(/Logs:|peak/);
  });
});

test('a leaking worker is found by sorting on memory growth', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const fleet = smallFleet();
  const view = await openView(fleet, { startOnWorkers: true });
  for (let step = 0; step < 12; step++) {
    vi.advanceTimersByTime(5000);
    fleet.workers[1].metrics.memoryBytes += 4 * 2 ** 20;
    await view.refresh();
  }
  vi.useRealTimers();
  await view.press('s');
  while (!view.line(/> Memory growth/)) await view.press('down');
  await view.press('enter', 'g');
  expect(view.cursor()).toMatch(/ 101 .* 98M +▂.*▆ +\+4\dM/);
});

test('events list what happened, newest first', async () => {
  const fleet = smallFleet();
  const view = await openView(fleet);
  await view.press('7');
  fleet.addWorker('mail');
  await view.waitFor('1 worker joined: app-1:105');
  fleet.workers = fleet.workers.slice(1);
  await view.waitFor('1 worker left');
  expect(view.cursor()).toContain('1 worker left: app-1:100');
  fleet.workers[0].state = 'stuck';
  await view.waitFor(/raised +mail +(?!mail:)\S.*stuck/);
});

test('job classes get a tab only where a system has them', async () => {
  const fleet = smallFleet();
  const view = await openView(fleet);
  expect(view.text()).not.toContain('6:Classes');
  fleet.report = {
    jobClasses: [
      { name: 'SendMail', jobsPerSec: 4, errorsPerSec: null, meanMs: 120, duration: { p50Ms: 90, p95Ms: 2500 } },
    ],
  };
  await view.waitFor('6:Classes');
  await view.press('6');
  expect(view.cursor()).toMatch(/SendMail +4\.0 +120 ms +90\.0 ms +2\.5 s/);
});

test('the help lists every key', async () => {
  const view = await openView(smallFleet(), { width: 200, height: 90 });
  await view.press('?');
  for (const [, { summary }] of keyEntries) expect(view.text()).toContain(summary.slice(0, 50));
  await view.press('?');
  expect(view.text()).toContain('Services (2)');
});

test('the context switcher closes the session it leaves, and survives a bad context', async () => {
  const other = madeUpSource({ name: 'test://other' });
  other.addWorker('search');
  const open = async (name) => {
    if (name === 'broken') throw new Error('PASSWORD is not set');
    return sessionOn(other, { context: name, readOnly: true });
  };
  const view = await openView(smallFleet(), {
    settings: { context: 'dev' },
    contexts: { names: ['dev', 'broken', 'prod'], open },
  });
  const close = vi.spyOn(view.ui.session, 'close');
  await view.press('c', 'down', 'enter');
  expect(view.hints().trim()).toBe('PASSWORD is not set');
  await view.press('c', 'G', 'enter');
  await view.waitFor('> search');
  expect(view.lines()[0]).toMatch(/prod .*test:\/\/other.*READ-ONLY/);
  expect(close).toHaveBeenCalledOnce();
});

describe('any terminal', () => {
  test('80x24 keeps the figures and the logs, and drops the charts', async () => {
    const view = await openView(smallFleet(), { width: 80, height: 24 });
    expect(view.line(/SERVICE/)).toMatch(/STATE▲ +WORKERS +JOBS\/s .*ERR\/s .*LOAD +CPU +MEM/);
    expect(view.text()).toContain('Logs: billing');
    expect(view.text()).not.toContain('peak');
  });

  test('20x5 still names the services', async () => {
    const view = await openView(smallFleet(), { width: 20, height: 5 });
    expect(view.text()).toMatch(/> billing +ok\n {2}mail +ok/);
  });

  test('ASCII mode and NO_COLOR leave out what they should', async () => {
    const view = await openView(smallFleet(), { theme: { palette: 'none', ascii: true } });
    for (const key of ['1', 'enter', 'd', '?', '1', 'r']) {
      await view.press(key);
      expect(view.text()).toMatch(/^[ -~\n]*$/);
      expect(view.raw()).not.toMatch(/\[(\d;)?3\dm/);
    }
  });

  test('no keys and no size make a frame that overflows, or a write', async () => {
    const fleet = smallFleet();
    fleet.addWorker('注文処理👩‍👩‍👧サービス'.repeat(6), {
      host: 'é'.repeat(70),
      state: 'stuck',
      reason: 'x'.repeat(300),
    });
    fleet.addQueue('請求書', { failed: 1, waiting: 123_456_789 });
    fleet.addJob('failed', { queueId: '請求書', name: '送信', error: 'a\nb', arguments: '[\n"日本"]' });
    for (const service of ['mail', 'billing']) fleet.log(`${'日本語 '.repeat(90)}\nsecond line`, { service });
    const view = await openView(fleet);
    const named = ['enter', 'escape', 'tab', 'space', 'up', 'down', 'pageUp', 'pageDown'];
    const keys = fc.array(fc.constantFrom(...named, ...'12345678ldi?/sfpwtvmarxz+-gGoMbFPTe'), { maxLength: 6 });
    const sizes = fc.tuple(fc.integer({ min: 1, max: 160 }), fc.integer({ min: 1, max: 50 }));
    await fc.assert(
      fc.asyncProperty(keys, sizes, async (pressed, [width, height]) => {
        await view.press(...pressed);
        await view.resize(width, height);
        expect(view.lines()).toHaveLength(height);
        for (const line of view.lines()) {
          if (/^[│╭╰]/.test(line)) expect(stringWidth(line)).toBe(width);
          else expect(stringWidth(line)).toBeLessThanOrEqual(width);
        }
        expect(fleet.writes).toEqual([]);
      }),
      { endOnFailure: true },
    );
  });
});
