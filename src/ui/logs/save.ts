import { open } from 'node:fs/promises';
import { homedir } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { describeError, HivetopError } from '../../errors.ts';
import type { LogQuery } from '../../logs/filter.ts';
import { textLines } from '../../logs/line.ts';
import { LogSearch } from '../../logs/search.ts';
import type { LogStore } from '../../logs/store.ts';
import type { LogEntry } from '../../model/log-entry.ts';
import { formatCount, formatDate, plural } from '../../text/format.ts';
import { Field } from '../text/field.ts';
import type { Screen } from '../view.ts';

const batchEntries = 2000;

/** As `hivetop logs --verbose` prints it. */
const entryText = textLines({ verbose: true, colour: false });

function suggestFileName(label: string): string {
  return `hivetop-${label}-${formatDate(Date.now()).replace(/[-:]/g, '')}.log`.replace(/[^\w.]+/g, '-');
}

async function findAll(store: LogStore, query: LogQuery): Promise<number[]> {
  const { end } = store;
  const search = new LogSearch(store, () => {});
  try {
    for (search.update(query); !search.done; search.update(query)) await nextTurn();
    if (search.error) throw new HivetopError(search.error);
    return search.before(end, search.count);
  } finally {
    search.close();
  }
}

/** Writes every stored entry that matches to a file that does not exist yet. Gives a sentence on what was saved. */
async function saveLogs(store: LogStore, query: LogQuery, path: string): Promise<string> {
  try {
    const sequences = await findAll(store, query);
    const file = await open(path.replace(/^~(?=\/)/, homedir()), 'wx', 0o600);
    let saved = 0;
    try {
      for (let from = 0; from < sequences.length; from += batchEntries) {
        const batch = sequences.slice(from, from + batchEntries).flatMap((sequence) => store.get(sequence) ?? []);
        await file.writeFile(batch.map((entry) => entryText(entry)).join(''));
        saved += batch.length;
      }
    } finally {
      await file.close();
    }
    const lost =
      saved < sequences.length ? `; ${formatCount(sequences.length - saved)} more were dropped meanwhile` : '';
    return `Saved ${plural(saved, 'entry', 'entries')} to ${path}${lost}`;
  } catch (error) {
    const exists = (error as NodeJS.ErrnoException).code === 'EEXIST';
    throw new HivetopError(
      `Not saved: ${path}: ${exists ? 'it exists already; choose another name' : describeError(error)}`,
    );
  }
}

export function askToSave(screen: Screen, label: string, query: LogQuery): void {
  screen.ask({
    label: 'Save to: ',
    field: new Field(suggestFileName(label)),
    help: 'a new file; none is overwritten',
    accept: (path) =>
      void saveLogs(screen.logs.store, query, path.trim()).then(
        (result) => screen.say(result, 'good'),
        (error) => screen.say(describeError(error), 'bad'),
      ),
  });
}

export function copyEntry(screen: Screen, entry: LogEntry): void {
  screen.copy(entryText(entry).trimEnd());
  screen.say('Sent to the clipboard, if this terminal allows that.', 'good');
}
