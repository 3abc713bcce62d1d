import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { eventually } from '../support/processes.ts';
import { openView, smallFleet } from './view.ts';

describe('restart', () => {
  test('previews, starts on No, and runs only after a yes', async () => {
    const fleet = smallFleet();
    const view = await openView(fleet);
    await view.press('r');
    expect(view.text()).toMatch(/Restart billing\?.*2 workers, 1 at a time.*app-2:103, app-2:104.*> No </s);
    await view.press('enter');
    expect(view.text()).not.toContain('PREVIEW');
    expect(fleet.writes).toEqual([]);
    await view.press('r', 'right', 'enter');
    await view.waitFor('~ ROLLING');
    await view.waitFor('2 of 2 workers replaced');
    expect(view.text()).toMatch(/done +app-2:103 → 105/);
    expect(fleet.writes).toEqual(['stop w103', 'stop w104']);
  });

  test.each([
    ['one worker', ['2', 'down'], 'app-2:104'],
    ['marked workers', ['2', 'space', 'G', 'space'], 'app-2:103, app-1:102'],
    ['a host', ['3'], 'app-1:100, app-1:101, app-1:102'],
    ['a pool', ['4', 'down'], 'app-2:103, app-2:104'],
  ])('takes %s', async (_what, keys, order) => {
    const view = await openView(smallFleet());
    await view.press(...keys, 'r');
    expect(view.line(/│ Order/)).toMatch(new RegExp(`Order +${order} +│`));
  });

  test('marks are used up by the change that they steered', async () => {
    const view = await openView(smallFleet());
    await view.press('space', 'r', 'escape');
    expect(view.text()).toContain('1 marked');
    await view.press('r', 'y');
    expect(view.text()).not.toContain('1 marked');
  });

  test('does not reach past the host that the screen is narrowed to', async () => {
    const fleet = smallFleet();
    fleet.addWorker('mail', { host: 'app-3' });
    const view = await openView(fleet, { scope: { host: 'app-3' } });
    await view.press('r');
    expect(view.line(/│ Order/)).toMatch(/Order +app-3:105 +│/);
  });

  test('shows a new preview when the workers have changed', async () => {
    const fleet = smallFleet();
    const view = await openView(fleet);
    await view.press('r');
    fleet.addWorker('billing');
    await view.refresh();
    await view.press('y');
    expect(view.text()).toMatch(/3 workers.*changed since the preview/s);
    expect(fleet.writes).toEqual([]);
  });

  test('refuses downtime until it is allowed, or the singleton is skipped', async () => {
    const fleet = smallFleet();
    fleet.addWorker('cron');
    const view = await openView(fleet);
    await view.press('3', 'r', 'y');
    expect(view.text()).toMatch(/Refused +cron would be left with no worker/);
    await view.press('o');
    expect(view.text()).toMatch(/3 workers.*Left out +cron.*\[x\] leave out services with one worker.*> No </s);
    await view.press('o', 'd');
    expect(view.text()).toMatch(/cron will have no worker.*\[x\] allow downtime.*> No </s);
    expect(fleet.writes).toEqual([]);
  });

  test('asks whether undeclared workers drain, and offers no yes until that is answered', async () => {
    const fleet = smallFleet({ drains: 'unknown' });
    const view = await openView(fleet, { width: 80, height: 24 });
    await view.press('r', 'y');
    expect(view.text()).toMatch(/finish their jobs when they get the stop signal\?.*\[ \] yes, they do/s);
    expect(fleet.writes).toEqual([]);
    await view.press('a');
    expect(view.text()).toMatch(/\[x\] yes, they do.*> No </s);
    await view.press('y');
    await eventually(() => fleet.writes.includes('stop w103'));
  });

  test('needs the name on a protected context', async () => {
    const fleet = smallFleet();
    const view = await openView(fleet, { settings: { protected: true } });
    await view.press('r', 'y', 'enter');
    expect(view.text()).toContain('That is not the name');
    await view.press('backspace');
    await view.send('billing\r');
    expect(view.text()).toContain('to confirm: billing');
    expect(fleet.writes).toEqual([]);
    await view.press('enter');
    await eventually(() => fleet.writes.length > 0);
  });

  test('pauses, hides, and stops after the worker in hand', async () => {
    const fleet = smallFleet({ drainMs: 1000 });
    const view = await openView(fleet);
    await view.press('down', 'r', 'y');
    await view.waitFor('DRAINING');
    await view.press('p', 'escape');
    await view.waitFor('Restart mail: 1 of 3 done (paused)');
    await view.press('r');
    expect(view.hints()).toContain('A restart is running');
    await view.press('o', 'x');
    await view.waitFor('Left untouched: app-1:101, app-1:102');
    expect(fleet.writes).toEqual(['stop w100']);
  });

  test('asks about a stuck worker, starting on wait', async () => {
    const fleet = smallFleet();
    fleet.stubborn.add('w103');
    const view = await openView(fleet);
    await view.press('2', 'r', 'y', 'escape');
    await view.waitFor(/> wait < +skip +kill/);
    await view.press('right', 'right', 'enter');
    await view.waitFor('1 of 1 worker replaced');
    expect(fleet.writes).toEqual(['stop w103', 'kill w103']);
  });

  test('a failure comes back on the screen and names who was left', async () => {
    const fleet = smallFleet();
    fleet.release = { state: 'failed', reason: 'exit 1' };
    const view = await openView(fleet);
    await view.press('r', 'y', 'escape');
    await view.waitFor(/FAILED.*\(exit 1\).*Left untouched: app-2:104/s);
  });

  test('quitting finishes the worker in hand first', async () => {
    const fleet = smallFleet({ drainMs: 500 });
    const view = await openView(fleet);
    await view.press('r', 'y');
    await view.waitFor('DRAINING');
    await view.press('q', 'q');
    expect(view.exitCode).toBeUndefined();
    expect(await eventually(() => view.exitCode)).toBe(130);
    expect(fleet.workers.filter(({ service }) => service === 'billing').map(({ pid }) => pid)).toEqual([104, 105]);
  });
});

test('scale and worker actions go through the same preview', async () => {
  const fleet = smallFleet();
  const view = await openView(fleet);
  await view.press('+', '+', '+', '-');
  expect(view.text()).toContain('Scale billing to 4 workers?');
  await view.press('y');
  await view.waitFor('did scale billing to 4');
  await view.press('escape', 'enter', 'a');
  expect(view.text()).toMatch(/> quiet/);
  expect(view.text()).not.toMatch(/kill|dump/);
  await view.press('enter', 'y');
  await view.waitFor('did quiet w103');
  expect(fleet.writes).toEqual(['scale billing to 4', 'quiet w103']);
});

test('what a system lacks, and every write of a read-only session, is not offered', async () => {
  const lacking = smallFleet();
  lacking.system = { id: 'plain', name: 'Plain', role: 'jobs' };
  lacking.controls = {};
  for (const view of [await openView(lacking), await openView(smallFleet(), { settings: { readOnly: true } })]) {
    expect(view.hints()).not.toMatch(/restart|scale|actions/);
    await view.press('r', '+', 'a');
    expect(view.text()).not.toMatch(/PREVIEW|Actions/);
  }
});

test.each([
  '\x1b[200~ry\r\x1b[201~',
  'ry',
  'ry\r',
  'please restart\ry\rq\r',
  '/x\rry\r',
  '\x1b[200~\x1b[C\r\x1b[201~',
  'yy',
  '\r\r',
])('the paste %j triggers nothing, with or without a preview open', async (bytes) => {
  const fleet = smallFleet();
  const view = await openView(fleet);
  await view.send(bytes);
  expect(view.text()).not.toContain('PREVIEW');
  await view.press('escape', '1', 'r', 'right');
  await view.send(bytes);
  expect(view.text()).toContain('PREVIEW');
  expect([fleet.writes, view.exitCode]).toEqual([[], undefined]);
});

test('a marked paste neither writes nor quits, whatever it holds and however it is split', async () => {
  const fleet = smallFleet();
  const view = await openView(fleet);
  const sign = fc.constantFrom(...'ryqaox+-/ \r\n\t', '\x1b[C', '\x1b[D', '日', '👍');
  const pieces = fc.array(fc.string({ unit: sign, minLength: 1 }), { minLength: 1, maxLength: 3 });
  await fc.assert(
    fc.asyncProperty(pieces, fc.boolean(), async (reads, hasPreview) => {
      await view.press('escape', '1', ...(hasPreview ? ['r', 'right'] : []));
      for (const bytes of ['\x1b[200~', ...reads, '\x1b[201~']) await view.send(bytes);
      expect([fleet.writes, view.exitCode, view.text().includes('PREVIEW')]).toEqual([[], undefined, hasPreview]);
    }),
  );
});
