import { formatCount } from '../../src/text/format.ts';
import { fillBullQueue } from '../support/bullmq.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { failedJob, jobPayload, writeHeartbeat } from '../support/sidekiq.ts';
import { keyCode, openHivetop } from '../support/terminal.ts';
import { cpuSeconds, type Result, residentBytes } from './measure.ts';

// The views of jobs, logs and the past, on 10,000 jobs and on ten times as many. Each is timed from its key until it is whole.

/** What is timed, or null for a key on the way; its key; and what shows once it is done. */
type Step = readonly [work: string | null, key: string, shown: RegExp];

const typed = (text: string): Step[] => [[null, text, new RegExp(`: ${text}`)]];
/** A whole read has no progress in its border, and no "at least" before its counts. */
const whole = (title: string): RegExp => new RegExp(`${title}[^≥░█]*?╰[^░█\\n]*\\d/[\\d,]+ ─╯`);

const steps: Step[] = [
  ['the queues', '5', /Queues \(/],
  ['failed jobs, all grouped', 'enter', whole('failed \\(\\d[^\\n]*\\n')],
  ["a group's jobs", 'enter', whole('ARGUMENTS')],
  ['one job', 'enter', /Job \w+ ─(?!.*Reading the job)/s],
  [null, 'escape', /ARGUMENTS/],
  [null, 'escape', /LATEST/],
  ['the preview of a retry', 'r', /> No </],
  [null, 'escape', /go to/],
  ['the waiting jobs', 'right', /waiting \(1,000\)/],
  ['the running jobs', '8', /Running jobs \([1-9]/],
  ['the classes', '6', /Job classes/],
  [null, 'F', /Find:/],
  ...typed('no-such-order'),
  ['a search of every job', 'enter', /No job matches/],
  ['the palette', ':', /Go to a view/],
  [null, 'escape', /go to/],
  ['the logs', 'l', /entries +[▁-█ ]/],
  ['log patterns', 'P', /Patterns.*─ [\d,]+ entries/s],
  ['a step back in time', '[', /PAST/],
  ['the help', '?', /Moving/],
];

const words = ['gateway', 'ledger', 'invoice', 'mailbox', 'webhook', 'warehouse', 'überweisung', '請求書', 'refund'];

/** Failed and waiting jobs in 50 classes, with 81 kinds of error each, and one running job for every hundred. */
async function fillSidekiq(client, count: number): Promise<void> {
  await client.sadd('queues', 'mail');
  for (let first = 0; first < count; first += 1000) {
    const numbers = Array.from({ length: 1000 }, (_, at) => first + at);
    const name = (n: number): string => `Shop::Billing::Job${n % 50}`;
    const args = (n: number) => [{ order: n, customer: `customer${n}@example.com`, note: words.join(' ') }];
    const error = (n: number): string =>
      `${words[n % 9]} refused ${words[Math.floor(n / 9) % 9]} ${n} after ${n % 997} ms`;
    const dead = numbers.flatMap((n) => [
      Date.now() / 1000 - n,
      failedJob(name(n), error(n), { queue: 'mail', args: args(n) }),
    ]);
    const waiting = numbers.map((n) => JSON.stringify(jobPayload(name(n), args(n), { queue: 'mail' })));
    const identity = await writeHeartbeat(client, first + 1, {
      ttl: 600,
      info: { queues: ['mail'] },
      hash: { busy: 10 },
    });
    const work = waiting
      .slice(0, 10)
      .map((payload, thread) => [
        thread,
        JSON.stringify({ queue: 'mail', payload, run_at: Math.floor(Date.now() / 1000) }),
      ]);
    await client
      .pipeline()
      .zadd('dead', dead)
      .lpush('queue:mail', waiting)
      .hset(`${identity}:work`, work.flat())
      .exec();
  }
}

async function fillBull(client, count: number): Promise<void> {
  await fillBullQueue(client, 'mail', { waiting: count * 1.01, failed: count });
  const moves = client.pipeline();
  for (let at = 0; at < count / 100; at++) moves.rpoplpush('bull:mail:wait', 'bull:mail:active');
  await moves.exec();
}

function keyToScreenMs(terminal, key: string, shown: RegExp): Promise<number> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`${shown} was never shown:\n${terminal.text()}`)), 40_000);
    const listener = terminal.emulator.onWriteParsed(() => {
      const ms = performance.now() - started;
      if (!shown.test(terminal.text())) return;
      listener.dispose();
      clearTimeout(timer);
      resolve(ms);
    });
    const started = performance.now();
    terminal.child.write(keyCode(key));
  });
}

async function timeViews(system: string, fill, count: number): Promise<Result[]> {
  const server = await startRedis();
  await fill(redisClient(server), count);
  const terminal = openHivetop([server.url], { columns: 160, rows: 40 });
  await terminal.waitFor(new RegExp(`CONNECTED.* ${formatCount(count)} queued.*entries match`, 's'), 60_000);
  const input = `${system}, ${formatCount(count)} failed and as many waiting`;
  const results: Result[] = [];
  const cpuBefore = cpuSeconds(terminal.pid);
  for (const [work, key, shown] of steps) {
    const ms = await keyToScreenMs(terminal, key, shown);
    if (work) results.push({ work: `${input}: ${work}`, unit: 'ms', ours: ms });
  }
  results.push(
    { work: `${input}: CPU time for all of these`, unit: 's', ours: cpuSeconds(terminal.pid) - cpuBefore },
    { work: `${input}: resident memory`, unit: 'MB', ours: residentBytes(terminal.pid) / 2 ** 20 },
  );
  await terminal.kill();
  await server.kill();
  return results;
}

export async function run(): Promise<Result[]> {
  const results: Result[] = [];
  for (const [system, fill] of Object.entries({ Sidekiq: fillSidekiq, BullMQ: fillBull })) {
    for (const count of [10_000, 100_000]) results.push(...(await timeViews(system, fill, count)));
  }
  return results;
}
