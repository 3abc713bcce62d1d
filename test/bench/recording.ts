import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { partMs } from '../../src/protocols/recording-format/parts.ts';
import { openTimeline } from '../../src/recording/timeline.ts';
import { recorderIn, SimulatedFleet, seededRandom, start } from '../recording/simulated-fleet.ts';
import { hivetopBin, startHivetop } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { jobPayload, keepBeating } from '../support/sidekiq.ts';
import { openHivetop } from '../support/terminal.ts';
import { benchEnv, cpuPercents, percentile, type Result, timeCommands } from './measure.ts';
import { recordHour, repeatForWeek } from './shared/recorded-week.ts';

const dayMs = 86_400_000;
const weekMs = 7 * dayMs;

function bytesIn(folder: string, names = /\.(?:fleet|trends|events)$/): number {
  return readdirSync(folder).reduce((sum, name) => sum + (names.test(name) ? statSync(join(folder, name)).size : 0), 0);
}

/** The program itself, on a real Redis in which 100 Sidekiq processes beat and work through 20 queues. */
async function recording(): Promise<Result[]> {
  const server = await startRedis();
  const client = redisClient(server);
  const random = seededRandom();
  const infos = Array.from({ length: 100 }, (_, at) => ({ tag: `service-${at % 10}`, queues: [`q${at % 20}`] }));
  const onBeat = async (at: number): Promise<void> => {
    const jobs = Array.from({ length: 5 }, () => JSON.stringify(jobPayload('SendMail')));
    await client
      .pipeline()
      .sadd('queues', `q${at % 20}`)
      .lpush(`queue:q${at % 20}`, jobs)
      .ltrim(`queue:q${at % 20}`, 0, Math.floor(8 * random()))
      .incrby('stat:processed', 40 + Math.floor(20 * random()))
      .exec();
  };
  await keepBeating(client, infos, { onBeat });
  const folder = tempDir();
  const recorder = startHivetop(['record', server.url, '--dir', folder], { env: benchEnv() });
  await eventually(() => recorder.stderr.includes('connected'));
  // Until then, most of the CPU goes into compiling.
  await sleep(45_000);
  const [before, seconds] = [bytesIn(folder), 25];
  const [percent] = await cpuPercents([recorder.pid], seconds);
  const perDay = ((bytesIn(folder) - before) * 86_400) / seconds / 1e6;
  await recorder.kill();
  await server.kill();
  return [
    { work: 'record, 100 Sidekiq processes and 20 queues', unit: '% of a core', ours: percent, target: 1 },
    { work: 'The same: a day without logs', unit: 'MB', ours: perDay, target: 50 },
  ];
}

/** Lines of Sidekiq's log, each with a random job id. */
function logs(perSecond: number): Result {
  const [folder, random] = [tempDir(), seededRandom()];
  const [recorder, fleet] = [recorderIn(folder), new SimulatedFleet({ workers: 1, queues: 1 })];
  const hex = (): string =>
    Math.floor(random() * 16 ** 6)
      .toString(16)
      .padStart(6, '0');
  const classes = ['SendMail', 'ChargeCard', 'ResizeImage', 'SyncStock'];
  let [size, job] = [0, { pid: 0, text: '' }];
  for (let line = 0; line < 20_000; line++) {
    const time = start + Math.floor(((line + random()) * 1000) / perSecond);
    if (line % perSecond === 0) fleet.run(recorder, start + (line * 1000) / perSecond, 1);
    if (line % 2 === 0) {
      const pid = 4000 + Math.floor(100 * random());
      const name = classes[pid % 4];
      job = { pid, text: `pid=${pid} tid=o${pid % 97}x class=${name} jid=${hex()}${hex()}${hex()}${hex()}` };
    }
    const message = `${job.text} ${line % 2 ? `elapsed=${random().toFixed(3)} INFO: done` : 'INFO: start'}`;
    size += `${new Date(time).toJSON()} ${message}\n`.length;
    recorder.log({
      time,
      level: 7,
      service: `service-${job.pid % 10}`,
      host: 'app-1',
      pool: null,
      pid: job.pid,
      message,
    });
  }
  recorder.close();
  const ours = (100 * bytesIn(folder, /\.logs$/)) / size;
  return { work: `Sidekiq's log lines, ${perSecond} a second`, unit: '% of their size', ours, target: 20 };
}

function timed(work: () => unknown): number {
  const began = performance.now();
  if (!work()) throw new Error('nothing was read');
  return performance.now() - began;
}

/** From the start of the program until the dashboard shows its rows. */
async function firstPaint(args: readonly string[]): Promise<number> {
  const began = performance.now();
  const screen = openHivetop(args, { env: { NODE_EXTRA_CA_CERTS: '' } });
  await new Promise((resolve) => screen.child.onData(() => screen.output.includes('service-0') && resolve(null)));
  const ms = performance.now() - began;
  await screen.kill();
  return ms;
}

/** In this fleet every figure of every row changes at every poll. */
async function replay(): Promise<Result[]> {
  const [hour, week, random] = [tempDir(), tempDir(), seededRandom(7)];
  recordHour(hour);
  const moments = Array.from({ length: 20 }, () => start + partMs + Math.floor(random() * (weekMs - 2 * partMs)));
  const hours = moments.map((time) => Math.floor((time - start) / partMs));
  repeatForWeek(hour, week, [...hours, ...hours.map((at) => at - 1)]);
  const open = () => openTimeline({ fleet: { scope: {} }, settings: { recording: week }, isReplay: true }, null);
  /** What the screen reads to show a time. */
  const show = (timeline, time: number, spanMs: number) =>
    timeline.range() && timeline.logs(time, 2000).length > 0 && timeline.at(time, spanMs);
  const opens = moments.map((time) => timed(() => show(open(), time, 300_000)));
  const steps = (from: number, spanMs: number): number => {
    const timeline = open();
    show(timeline, from, spanMs);
    const times = Array.from({ length: 60 }, (_, at) => from - ((at + 1) * spanMs) / 30);
    return percentile(
      times.map((time) => timed(() => show(timeline, time, spanMs))),
      0.95,
    );
  };
  const zooms = [1, 2, 3].map(() =>
    timed(() => {
      const { trends, snapshot, time } = open().at(start + weekMs, weekMs);
      const trendOf = ({ name }) => trends.trend('service', name, 'jobsPerSec', time, weekMs, 120);
      return snapshot.services.map(trendOf).every((trend) => !trend.includes(null));
    }),
  );
  const args = (time: number): string[] => [`recording://${week}`, '--at', new Date(time).toJSON()];
  const [top] = timeCommands([[process.execPath, hivetopBin, 'top', ...args(moments[1])]], { runs: 7 });
  const paints: number[] = [];
  for (const time of moments.slice(0, 5)) paints.push(await firstPaint(args(time)));
  const row = (work: string, ours: number, target?: number): Result => ({ work, unit: 'ms', ours, target });
  const perDay = (24 * bytesIn(hour)) / 1e6;
  return [
    {
      work: '100 workers and 20 queues whose every figure changes: a day without logs',
      unit: 'MB',
      ours: perDay,
      target: 50,
    },
    row('A week of that: open a random moment, with trends and logs (95th percentile)', percentile(opens, 0.95), 300),
    row('The whole command: top --at', top, 300),
    row('The whole command: the dashboard with --at, until it is drawn', percentile(paints, 0.5), 300),
    row('Step 10 s (95th percentile)', steps(moments[0], 300_000), 50),
    row('Step 48 minutes, with a day of trends (95th percentile)', steps(start + weekMs, dayMs), 50),
    row('Zoom out to the week', percentile(zooms, 0.5), 500),
  ];
}

export async function run(): Promise<Result[]> {
  return [...(await recording()), logs(10), logs(1000), ...(await replay())];
}
