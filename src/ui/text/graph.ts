import type { Trend } from '../../columns/view-snapshot.ts';
import type { TrendName } from '../../fleet/history.ts';
import { muted, type StyledText, styled } from '../../text/styled.ts';
import type { Line } from './line.ts';

const blocks = ' ▁▂▃▄▅▆▇█';

function known(trend: Trend): number[] {
  return trend.filter((value) => value !== null);
}

/** The lowest block is a measured zero, so anything above zero stands higher. */
function eighths(share: number, tallest: number): number {
  return share <= 0 ? 1 : Math.max(2, Math.round(1 + share * (tallest - 1)));
}

/** Bars from `floor` to `top`, top row first. A gap is a dot, and the time before the first reading is blank. */
export function bars(trend: Trend, rows: number, floor: number, top: number): string[] {
  const first = trend.findIndex((value) => value !== null);
  // In a table, full blocks would run into those of the row above.
  const tallest = rows === 1 ? 6 : rows * 8;
  const heights = trend.map((value) =>
    value === null ? null : eighths((value - floor) / (top - floor || 1), tallest),
  );
  const drawn: string[] = [];
  for (let below = (rows - 1) * 8; below >= 0; below -= 8) {
    let text = '';
    for (let cell = 0; cell < trend.length; cell++) {
      const height = heights[cell] as number | null;
      if (height === null) text += below === 0 && first >= 0 && cell > first ? '·' : ' ';
      else text += blocks.charAt(Math.max(0, Math.min(8, height - below)));
    }
    drawn.push(text);
  }
  return drawn;
}

/** One row of bars. Memory's scale fits its readings instead of starting at zero, so that slow growth shows. */
export function sparkline(trend: Trend, name?: TrendName): StyledText {
  const values = known(trend);
  const top = Math.max(0, ...values);
  // A change of a few percent stays small.
  const floor = name === 'memoryBytes' ? Math.min(...values) * 0.95 : 0;
  const text = bars(trend, 1, floor, Math.max(top, floor * 1.25))[0] ?? '';
  return styled(top === 0 ? 'muted' : name === 'errorsPerSec' ? 'bad' : 'accent', text);
}

/** The next round number at or above `peak`. */
export function roundScale(peak: number): number {
  if (peak <= 1) return 1;
  const unit = 10 ** Math.floor(Math.log10(peak));
  return unit * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((step) => step * unit >= peak) ?? 10);
}

export function progressBar(share: number, width: number): Line {
  const full = Math.round(share * width);
  return [styled('accent', '█'.repeat(full)), muted('░'.repeat(width - full))];
}
