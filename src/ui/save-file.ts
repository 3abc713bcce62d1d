import { open } from 'node:fs/promises';
import { homedir } from 'node:os';
import { describeError } from '../errors.ts';
import { formatDate } from '../text/format.ts';
import { Field } from './text/field.ts';
import type { Screen } from './view.ts';

/** Fills a file through `write`, and gives what it saved: "12 jobs", and anything that is missing from it. */
type Fill = (write: (text: string) => Promise<void>) => Promise<{ readonly saved: string; readonly lacks?: string }>;

async function save(screen: Screen, path: string, fill: Fill): Promise<void> {
  try {
    const file = await open(path.replace(/^~(?=\/)/, homedir()), 'wx', 0o600);
    screen.say(`Saving to ${path}…`, 'muted');
    const { saved, lacks } = await fill((text) => file.writeFile(text)).finally(() => file.close());
    screen.say(`Saved ${saved} to ${path}${lacks ? `; ${lacks}` : ''}`, lacks ? 'warning' : 'good');
  } catch (error) {
    const exists = (error as NodeJS.ErrnoException).code === 'EEXIST';
    screen.say(
      `Not saved: ${path}: ${exists ? 'it exists already; choose another name' : describeError(error)}`,
      'bad',
    );
  }
}

/** Asks for the name of a new file, which only the user can read, and fills it. */
export function askToSave(screen: Screen, label: string, extension: string, fill: Fill): void {
  const suggested = `hivetop-${label}-${formatDate(Date.now()).replace(/[-:]/g, '')}.${extension}`;
  screen.ask({
    label: 'Save to: ',
    field: new Field(suggested.replace(/[^\w.]+/g, '-')),
    help: 'a new file; none is overwritten',
    accept: (path) => void save(screen, path.trim(), fill),
  });
}
