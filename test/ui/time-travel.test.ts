import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { formatClock, formatDate } from '../../src/text/format.ts';
import { keyEntries } from '../../src/ui/keys.ts';
import { recorderIn, SimulatedFleet } from '../recording/simulated-fleet.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { openView, smallFleet } from './view.ts';

const minute = 60_000;

/** Five good minutes, two bad ones and three good ones; a gap of ten minutes; a good minute and a bad one. */
function record() {
  const folder = tempDir();
  const start = Math.floor(Date.now() / minute) * minute - 30 * minute;
  const [recorder, fleet] = [recorderIn(folder), new SimulatedFleet({ workers: 4, queues: 2, services: 2 })];
  for (const [from, minutes, failing] of [
    [0, 5, false],
    [5, 2, true],
    [7, 3, false],
    [20, 1, false],
    [21, 1, true],
  ]) {
    fleet.failing = failing;
    fleet.run(recorder, start + from * minute, 60 * minutes, false);
    const origin = { level: 7, service: 'service-0', host: 'app-0', pool: 'shop', pid: 4000 };
    recorder.log({ ...origin, time: start + (from + minutes) * minute - 2000, message: `end of part ${from}` });
  }
  recorder.close();
  return { folder, at: (minutes) => start + minutes * minute };
}

const header = (view) => view.lines()[0];

async function answer(view, key, text) {
  await view.press(key, 'ctrl-u');
  await view.send(`\u001b[200~${text}\u001b[201~`);
  await view.press('enter');
}

describe('what a live dashboard has seen itself', () => {
  async function afterAnOutage(options) {
    const fleet = smallFleet();
    fleet.addQueue('orders', { failed: 1 });
    fleet.addJob('failed');
    const view = await openView(fleet, options);
    const broken = fleet.addWorker('mail', { metrics: { errorsPerSec: 10 } });
    fleet.log('during the outage');
    await view.waitFor('25% of jobs failing');
    fleet.workers = fleet.workers.filter((worker) => worker !== broken);
    await view.waitFor('No findings');
    fleet.log('after the outage');
    return { fleet, view };
  }

  test('@ says why it does not show a time after the last stored moment', async () => {
    const { view } = await afterAnOutage({ width: 80, height: 24 });
    await answer(view, '@', '2999-01-01T03:05');
    expect(view.text()).toContain('That time has not come yet. This is the present.');
    expect(header(view)).not.toContain('PAST');
    await answer(view, '@', '0s');
    expect(view.text()).toContain('This is the last moment that is stored. 0 shows the present.');
    expect(header(view)).toContain('PAST');
  });

  test('shows a finding that is over, with the logs up to then, and stays there until 0', async () => {
    const { fleet, view } = await afterAnOutage({ width: 80, height: 24 });
    await view.press('{');
    expect(header(view)).toMatch(/^ +PAST .*\d\d:\d\d:\d\d, \d+s ago .* 0 back to now/);
    expect(header(view)).not.toMatch(/CONNECTED|WRITES ON/);
    expect(view.text()).toMatch(/6 workers[\s\S]*25% of jobs failing/);
    await view.press('l', 'a');
    expect(view.text()).toMatch(/UP TO[\s\S]*during the outage/);
    expect(view.text()).not.toContain('after the outage');

    fleet.addWorker('web', { state: 'failed' });
    await view.waitFor('0 back to now (1 finding)');
    expect(view.text()).toContain('25% of jobs failing');
    await view.press('0');
    expect(header(view)).toContain('CONNECTED');
    expect(view.text()).toMatch(/web: no worker is running[\s\S]*after the outage/);
  });

  test('no write is offered in the past, on any page, and no jobs are read', async () => {
    const { fleet, view } = await afterAnOutage();
    expect(view.hints()).toContain('r restart');
    await view.press('{');
    await view.press('r');
    expect(view.text()).toContain('Refused: this is the past; press 0 to return to now.');
    const writeKeys = keyEntries.flatMap(([, { writes, keys, group }]) =>
      writes && group !== 'Dialogs' ? keys[0] : [],
    );
    for (const page of [['1'], ['2'], ['5'], ['5', 'enter']]) {
      await view.press(...page);
      expect(view.hints()).not.toMatch(/restart|scale|retry|delete|pause queue|actions/);
      for (const key of writeKeys) {
        await view.press(key);
        expect([key, view.ui.layout.footer.dialog]).toEqual([key, null]);
      }
    }
    await answer(view, ':', 'restart mail');
    await view.press('y');
    expect([fleet.writes, fleet.reads, header(view).includes('PAST')]).toEqual([[], 0, true]);
  });

  test('a step forward ends in the present, and a step back says where the past begins', async () => {
    const { view } = await afterAnOutage();
    await view.press('(', '(');
    expect(view.text()).toContain('hivetop was opened at');
    await eventually(async () => {
      await view.press(')');
      return header(view).includes('CONNECTED');
    });
    await view.press(']');
    expect(view.text()).toContain('works in the past ([)');
  });
});

test('an export by one who came late holds what happened before the opening', async () => {
  const fleet = smallFleet();
  fleet.addWorker('web', { startedAt: Date.now() - 10 * minute });
  const view = await openView(fleet);
  for (let count = 0; count < 5; count++) await view.press('<');
  const [file, timeline] = ['late.hivetop', 'late.md'].map((name) => join(tempDir(), name));
  await answer(view, 'X', timeline);
  await view.waitFor('Exported a timeline');
  expect(readFileSync(timeline, 'utf8')).toContain('| web | 1 worker started');
  await answer(view, 'X', file);
  await view.waitFor('Exported.');
  const colleague = await openView(`recording://${file}`);
  await colleague.press('7');
  expect(colleague.line('web')).toContain('1 worker started');
});

describe('a recording', () => {
  test('opens at its end, and keys go from finding to finding, across gaps and to a time', async () => {
    const { folder, at } = record();
    const view = await openView(`recording://${folder}`);
    const shows = (time) => expect(header(view)).toMatch(new RegExp(`RECORDING .*${formatClock(time)}`));
    shows(at(22) - 1000);
    await view.press('r');
    expect(view.text()).toContain('Refused: this is a recording.');

    await answer(view, '@', formatDate(at(4)));
    shows(at(4));
    expect(view.text()).not.toContain('of jobs failing');
    await view.press('}');
    shows(at(5));
    expect(view.text()).toContain('service-0: 50% of jobs failing');
    expect(view.text()).toContain('end of part 0');
    expect(view.text()).not.toContain('end of part 5');
    await view.press('{');
    expect(view.text()).toContain('No earlier finding was seen.');

    await answer(view, '@', formatDate(at(15)));
    expect(header(view)).toMatch(new RegExp(`NOT RECORDED.*${formatClock(at(10) - 1000)}`));
    await view.press('[');
    shows(at(10) - 1000);
    await view.press(']');
    shows(at(20));
    expect(view.text()).toContain('Passed over a gap of 10m');
    await answer(view, '@', 'teatime');
    shows(at(20));
    expect(view.hints()).toContain('teatime');
    await view.press('0');
    shows(at(22) - 1000);
  });

  test('zooms from half a minute to a week', async () => {
    const view = await openView(`recording://${record().folder}`);
    for (let count = 0; count < 10; count++) await view.press('<');
    expect(view.text()).toMatch(/7d before[\s\S]*7d is the longest period/);
    for (let count = 0; count < 13; count++) await view.press('>');
    expect(view.text()).toMatch(/30s before[\s\S]*30s is the shortest period/);
  });

  test('X saves the period shown, as a private file that opens alone or as Markdown, and never over a file', async () => {
    const { folder, at } = record();
    const view = await openView(`recording://${folder}`);
    const [file, timeline] = ['outage.hivetop', 'outage.md'].map((name) => join(tempDir(), name));
    await answer(view, '@', formatDate(at(6)));
    await answer(view, 'X', file);
    await view.waitFor('Exported.');
    await answer(view, 'X', timeline);
    await view.waitFor('Exported a timeline');
    await answer(view, 'X', file);
    await view.waitFor(/Not exported: .*exists/);
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(readFileSync(timeline, 'utf8')).toContain('of jobs failing');

    const colleague = await openView(`recording://${file}`);
    expect(header(colleague)).toContain(formatClock(at(6)));
    expect(colleague.text()).toContain('service-0: 50% of jobs failing');
  });
});

describe("a context's recording", () => {
  test('is behind the live dashboard: in its events, and a key away', async () => {
    const { folder, at } = record();
    const view = await openView(smallFleet(), { settings: { recording: folder } });
    expect(header(view)).toContain('CONNECTED');
    await view.press('7');
    expect(view.text()).toContain('service-0: 50% of jobs failing');
    await view.press('1');
    await answer(view, '@', formatDate(at(6)));
    expect(view.text()).toMatch(/PAST[\s\S]*service-0: 50% of jobs failing/);
    await view.press('0');
    expect(view.text()).toMatch(/CONNECTED[\s\S]*billing/);
  });

  test('that cannot be read is named, and the live dashboard goes on', async () => {
    const recording = join(tempDir(), 'notes.txt');
    writeFileSync(recording, 'not a recording');
    const view = await openView(smallFleet(), { settings: { recording } });
    await view.waitFor("The context's recording cannot be shown");
    await view.press('[');
    expect(view.text()).toMatch(/PAST[\s\S]*billing/);
  });
});

test('at 80 columns the largest finding is shown, the others are counted, and each says when it began', async () => {
  const fleet = smallFleet();
  for (const [service, errorsPerSec] of Object.entries({
    accounts: 1,
    'the-service-with-the-longest-name-of-all': 9,
    web: 4,
  }))
    fleet.addWorker(service, { metrics: { errorsPerSec } });
  const view = await openView(fleet, { width: 80, height: 24 });
  expect(view.lines()[2]).toMatch(/^ ! the-service-with-the-longest-name-of-all: 90% .* 2 more: press i/);
  await view.press('i');
  expect(view.text()).toMatch(/90% of jobs failing.*\n.*Began +already so when opened/);
});
