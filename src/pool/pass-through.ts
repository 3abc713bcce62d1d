import { notify, print, tell } from '../cli/output.ts';
import { plural } from '../text/format.ts';
import type { Console } from './pool.ts';

const maxUnreadBytes = 8 * 1024 * 1024;

/** Prints the workers' lines on our own streams. A reader that falls behind loses lines, and holds nobody up. */
export function passThrough(): Console {
  // Nor does a closed pipe or a full disk end the pool.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  const skipped = { stdout: 0, stderr: 0 };
  const isBehind = (stream: 'stdout' | 'stderr'): boolean => process[stream].writableLength > maxUnreadBytes;
  return {
    lines(stream, lines) {
      if (isBehind(stream)) {
        skipped[stream] += lines.length;
        return;
      }
      if (skipped[stream] > 0)
        notify(`${plural(skipped[stream], 'line')} left out of ${stream}, whose reader fell behind`);
      skipped[stream] = 0;
      (stream === 'stdout' ? print : tell)(lines.join('\n'));
    },
    notice: (text) => void (isBehind('stderr') ? skipped.stderr++ : notify(text)),
  };
}
