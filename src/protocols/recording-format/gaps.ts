import { type Part, partsNear } from './parts.ts';
import { noFile, RecordIndex, type TimeRange } from './records.ts';

/** The stretches of a range that no part has snapshots of, oldest first. */
export function gapsIn(parts: readonly Part[], range: TimeRange): TimeRange[] {
  const gaps: TimeRange[] = [];
  let covered = range.from;
  for (const { from, files } of partsNear(parts, range).sort((a, b) => a.from - b.from)) {
    const chains = new RecordIndex(files.fleet ?? noFile).chains();
    const end = chains.at(-1)?.to;
    if (end === undefined || end < covered) continue;
    if (from > covered) gaps.push({ from: covered, to: from });
    covered = end;
  }
  return covered < range.to ? [...gaps, { from: covered, to: range.to }] : gaps;
}
