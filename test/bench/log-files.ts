import { spawnSync } from 'node:child_process';
import { appendFileSync, closeSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { hivetopBin } from '../support/cli.ts';
import { tempDir } from '../support/processes.ts';
import { benchEnv, type Result } from './measure.ts';

const fileBytes = Number(process.env.LOG_FILE_BYTES ?? 1e9);
const lineBytes = 110;
const daySeconds = 86_400;

/** A day of a worker's log that ends now, in a format that lnav knows. One entry in a hundred is an error. */
function writeLog(path: string): void {
  const count = Math.round(fileBytes / lineBytes);
  const now = Date.now();
  for (let first = 0; first < count; first += 100_000) {
    const lines = [];
    for (let at = first; at < Math.min(count, first + 100_000); at++) {
      const time = new Date(now - (1 - at / count) * daySeconds * 1000).toJSON().replace('T', ' ').replace('.', ',');
      const message =
        at % 100 > 0
          ? `INFO  com.shop.Worker - job ${at} of queue payments done in ${at % 997}ms, attempt 1`
          : `ERROR com.shop.Gateway - charge ${at} failed: ${at % 10_000 ? 'timeout' : 'refused'} after ${at % 997}ms`;
      lines.push(`${time.slice(0, -1)} [worker-${at % 8}] ${message}\n`);
    }
    appendFileSync(path, lines.join(''));
  }
}

/** Wall time, peak memory and the count of printed lines. */
function measure(dir: string, command: readonly string[]) {
  const [output, usage] = [join(dir, 'output'), join(dir, 'usage')];
  const fd = openSync(output, 'w');
  const { status, stderr } = spawnSync('/usr/bin/time', ['-f', '%e %M', '-o', usage, ...command], {
    stdio: ['ignore', fd, 'pipe'],
    env: benchEnv({ HOME: dir, TZ: 'UTC' }),
  });
  closeSync(fd);
  if (status !== 0) throw new Error(`${command.join(' ')} exited with ${status}: ${stderr}`);
  const [seconds, kilobytes] = readFileSync(usage, 'utf8').split(' ').map(Number);
  return { seconds, megabytes: kilobytes / 1000, lines: readFileSync(output, 'utf8').split('\n').length - 1 };
}

export async function run(): Promise<Result[]> {
  const dir = tempDir();
  const path = join(dir, 'worker.log');
  writeFileSync(path, '');
  writeLog(path);
  const since = new Date(Date.now() - 600_000).toJSON().slice(0, 19);
  const cases = [
    {
      work: 'errors of the last 10 minutes',
      ours: ['--since', `${since}Z`, '-l', 'error'],
      theirs: [`:hide-lines-before ${since}`, ':set-min-log-level error'],
    },
    {
      work: 'a regex over all',
      ours: ['-m', 'refused after \\d+ms', '-n', '1000000'],
      theirs: [':filter-in refused after \\d+ms'],
    },
  ];
  return cases.flatMap(({ work, ...args }) => {
    const ours = measure(dir, [process.execPath, hivetopBin, 'logs', `file://${path}`, ...args.ours]);
    const theirs = measure(dir, ['lnav', '-n', ...args.theirs.flatMap((command) => ['-c', command]), path]);
    if (ours.lines !== theirs.lines) throw new Error(`${work}: ${ours.lines} lines, and lnav found ${theirs.lines}`);
    const name = `${work} of a ${fileBytes / 1e9} GB file`;
    return [
      {
        work: name,
        unit: 's',
        ours: ours.seconds,
        peer: { name: 'lnav', value: theirs.seconds },
        target: theirs.seconds / 2,
      },
      {
        work: `${name}: peak memory`,
        unit: 'MB',
        ours: ours.megabytes,
        peer: { name: 'lnav', value: theirs.megabytes },
        target: 300,
      },
    ];
  });
}
