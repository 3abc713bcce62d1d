import type { Console } from '../runner/pool.ts';
import type { StreamName } from '../runner/worker-output.ts';
import { exitQuietlyAfterHangUp, setBlocking } from '../terminal.ts';
import { plural } from '../text/format.ts';
import { notify, print, tell } from './output.ts';

const maxUnreadBytes = 8 * 1024 * 1024;

/** Prints the workers' lines on our own streams. A reader that falls behind loses lines, and holds nobody up. */
export function passThrough(): Console {
  const skipped = { stdout: 0, stderr: 0 };
  for (const name of ['stdout', 'stderr'] as const) {
    const reportSkipped = (): void => {
      if (skipped[name] > 0) notify(`${plural(skipped[name], 'line')} left out of ${name}, whose reader fell behind`);
      skipped[name] = 0;
    };
    setBlocking(process[name], false);
    // Nor does a closed pipe or a full disk end the pool.
    process[name].on('error', () => {}).on('drain', reportSkipped);
    process.on('exit', reportSkipped);
  }
  exitQuietlyAfterHangUp();
  /** Once behind, it skips until the reader has caught up: one gap is easier to read than many. */
  const isBehind = (name: StreamName): boolean => skipped[name] > 0 || process[name].writableLength > maxUnreadBytes;
  return {
    lines(stream, lines) {
      if (isBehind(stream)) skipped[stream] += lines.length;
      else (stream === 'stdout' ? print : tell)(lines.join('\n'));
    },
    notice: (text) => void (isBehind('stderr') ? skipped.stderr++ : notify(text)),
  };
}
