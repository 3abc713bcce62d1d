import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { isolateHome } from '../../support/home.ts';
import { eventually, stopAll, tempDir } from '../../support/processes.ts';
import { openHivetop } from '../../support/terminal.ts';
import { startShop } from './shop.ts';

// The incidents of docs/guide.md, by keys alone.

describe.each([
  [120, 32],
  [80, 24],
])('at %ix%i', (columns, rows) => {
  let shop;
  let screen;
  let cwd;

  async function open() {
    screen = openHivetop(shop.sources, { columns, rows, cwd });
    await screen.waitFor(/checkout.*mailer|mailer.*checkout/s);
  }
  /** Presses a key and waits for its effect, as keys that arrive together would be taken for a paste. */
  async function press(key, shows) {
    await screen.press(key);
    await screen.waitFor(shows, 60_000);
  }
  /** Opens a prompt with `key`, and types a line there. */
  async function enter(key, text, shows) {
    await press(key, /Go to a view|^ (Find|Jobs a second|Export .* to): /m);
    await screen.press('ctrl-u');
    await screen.type(text);
    await screen.waitFor(`: ${text}`);
    await press('enter', shows);
  }
  /** Confirms the preview, and waits for the change to end. */
  async function confirm(title) {
    await screen.waitFor(new RegExp(`${title}\\?.*> No <`, 's'), 60_000);
    await screen.press('y');
    await screen.waitFor('─ DONE', 80_000);
    await press('escape', ': go to');
  }
  const saved = (ending) => join(cwd, readdirSync(cwd).find((name) => name.endsWith(ending)) ?? ending);

  beforeAll(async () => {
    isolateHome();
    [shop, cwd] = [await startShop(), tempDir()];
    await shop.push('reports', [['SalesReport', 'yearly', 9000]]);
    await open();
  });
  afterAll(stopAll);

  test("find one customer's job by its order id", async () => {
    await eventually(async () => (await shop.payments.getCompletedCount()) > 20);
    await enter('F', '88007', /Find \/88007\/ \(1\).*ChargeCard/s);
    await press('enter', /Job 7 .*"order":88007/s);
    await press('l', /Logs: job 7 .*charged order 88007/s);
  });

  test('remove a poison job, then 50,000 junk jobs and no others, and undo that', async () => {
    const job = (at) => ['ImportCatalog', at % 51 === 0 ? `supplier-${at}` : `test-${at}`];
    await shop.push('imports', [['ImportCatalog', 'corrupt.csv']]);
    for (let first = 0; first < 51_000; first += 1000)
      await shop.push(
        'imports',
        Array.from({ length: 1000 }, (_, at) => job(first + at)),
      );
    const queued = () => shop.client.lrange('queue:imports', 0, -1);
    const all = await queued();
    await screen.waitFor('queue imports: 51,001');
    await enter(':', 'jobs imports', /> .*corrupt\.csv/);
    await screen.press('x');
    await confirm('Delete 1 waiting job of queue imports');
    await enter('/', 'args:test-', 'delete all');
    await screen.press('x');
    await confirm('Delete 50,000 waiting jobs of queue imports');
    expect(await queued()).toEqual(all.filter((payload) => payload.includes('supplier-')));
    await screen.press('u');
    await confirm('Restore 50,000 jobs.*');
    expect((await queued()).sort()).toEqual(all.slice(0, -1).sort());
    await shop.client.multi().del('queue:imports').srem('queues', 'imports').exec();
  }, 180_000);

  test('retry one of three kinds of failure gently, and export the rest', async () => {
    await shop.failMail([40, 20, 7]);
    await press('5', /mail .* 67\b/);
    await enter(':', 'jobs mail', /> ReceiptMail +40 .*ReadTimeout/);
    await press('r', '> No <');
    await enter('t', '20', 'At 20 a second');
    await confirm('Retry 40 failed jobs of queue mail');
    await press('ctrl-s', 'Save to:');
    await press('enter', 'Saved 27 jobs');
    const lines = readFileSync(saved('.jsonl'), 'utf8').trim().split('\n');
    const kinds = new Set(lines.map((line) => JSON.parse(line).error.split(': ')[0]));
    expect([...kinds].sort()).toEqual(['KeyError', 'Net::SMTPFatalError']);
    expect(await shop.client.zcard('dead')).toBe(27);
  });

  test('run a scheduled job now', async () => {
    const day = { order: 1, currency: 'EUR' };
    await shop.payments.add('SendReminder', day, { delay: 3_600_000 });
    const job = await shop.payments.add('SettleDay', day, { delay: 7_200_000 });
    await enter('F', 'SettleDay state:delayed', /> .*SettleDay/);
    await screen.press('n');
    await confirm('Promote 1 delayed job of queue payments');
    await eventually(() => job.isCompleted());
    expect(await shop.payments.getDelayedCount()).toBe(1);
  });

  test('find the slow job class, and the job that hangs', async () => {
    await press('6', /RefundOrder [^\n]* \d{3} ms.*no figures by class from Sidekiq/s);
    await press('8', /> SalesReport .*yearly/);
    await press('l', /INFO +start/);
  });

  test('find a rare error under a flood, and follow its request id', async () => {
    const requestId = shop.floodLogs(50_000);
    await press('1', 'Services (');
    await press('l', 'P patterns');
    await press('a', /Logs: all .*of 5\d,\d{3} entries/s);
    await press('P', /9,999 +ERROR .*cache miss.* 1 +ERROR .*ledger is out.*─ 5\d,\d{3} entries/s);
    for (let row = 2; !/> .*ledger/.test(screen.text()); row++) await press('down', ` ${row}/`);
    await press('enter', 'by 12 cents');
    await press('enter', `follow request_id=${requestId}`);
    await press('enter', /checkout .*(charged|refunded) order/);
    await screen.waitFor(/mailer .*sent the receipt/);
  });

  test('paged late: what broke, when, and what changed just before', async () => {
    await screen.kill();
    shop.deploy('bad');
    await shop.pm2.run('restart', 'checkout');
    await eventually(async () => (await shop.payments.getFailedCount()) >= 30, 60_000);
    await open();
    await screen.waitFor(/! checkout: \d+% of jobs failing/, 40_000);
    await press('i', /no exchange rate.*Began +\d\d:\d\d:\d\d.*Just before.*checkout: 2 workers replaced/s);
  });

  test('hand a colleague the evidence', async () => {
    await enter('X', 'outage.hivetop', 'Exported.');
    const colleague = openHivetop(['recording://outage.hivetop'], { columns, rows, cwd });
    await colleague.waitFor(/RECORDING.*checkout: \d+% of jobs failing/s);
    await colleague.kill();
    await enter('X', 'outage.md', 'Exported a timeline');
    expect(readFileSync(saved('.md'), 'utf8')).toContain('no exchange rate for USD');
  });

  test('be told next time, without watching', async () => {
    await enter(':', 'alerts', new RegExp(`hivetop record '${shop.sources[0]}'.*--notify`, 's'));
  });

  test('roll out a deploy, and know that it is fine', async () => {
    shop.deploy('good');
    await enter(':', 'restart checkout', '[ ] yes, they do');
    await press('a', '> No <');
    await screen.press('y');
    await screen.waitFor(/2 of 2 workers replaced.*before .* [1-9]\d*% failing; after .* 0% failing/s, 120_000);
  }, 180_000);
});
