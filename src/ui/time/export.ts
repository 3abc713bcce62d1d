import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { describeError } from '../../errors.ts';
import type { Timeline, TimeRange } from '../../recording/timeline-types.ts';
import { formatDate, formatDuration } from '../../text/format.ts';
import { Field } from '../text/field.ts';
import type { Screen } from '../view.ts';

async function save(screen: Screen, timeline: Timeline, range: TimeRange, typed: string): Promise<void> {
  const path = resolve(typed.replace(/^~(?=\/)/, homedir()));
  const isMarkdown = /\.(?:md|markdown)$/i.test(path);
  screen.say(`Exporting to ${typed}…`, 'muted');
  try {
    await timeline.export(range, path, isMarkdown ? 'markdown' : 'recording');
    screen.say(
      isMarkdown ? `Exported a timeline to ${typed}` : `Exported. Open it with: hivetop recording://${path}`,
      'good',
    );
  } catch (error) {
    screen.say(`Not exported: ${describeError(error)}`, 'bad');
  }
}

/** Asks for the name of a new file, whose ending chooses between a recording and a Markdown timeline. */
export function askToExport(screen: Screen, timeline: Timeline, range: TimeRange): void {
  screen.ask({
    label: `Export ${formatDuration(range.to - range.from)} to: `,
    field: new Field(`${formatDate(range.to).replace(/[-:]/g, '').replace(' ', '-')}.hivetop`),
    help: 'or .md, for Markdown',
    accept: (typed) => void save(screen, timeline, range, typed.trim()),
  });
}
