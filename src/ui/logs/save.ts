import { setImmediate as nextTurn } from 'node:timers/promises';
import { HivetopError } from '../../errors.ts';
import type { LogQuery } from '../../logs/filter.ts';
import { textLines } from '../../logs/line.ts';
import { LogSearch } from '../../logs/search.ts';
import type { LogStore } from '../../logs/store.ts';
import type { LogEntry } from '../../model/log-entry.ts';
import { formatCount, plural } from '../../text/format.ts';
import { askToSave } from '../save-file.ts';
import type { Screen } from '../view.ts';

const batchEntries = 2000;

/** As `hivetop logs --verbose` prints it. */
const entryText = textLines({ verbose: true, colour: false });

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

/** Saves every stored entry that matches. */
export function askToSaveLogs(screen: Screen, label: string, query: LogQuery): void {
  const { store } = screen.logs;
  askToSave(screen, label, 'log', async (write) => {
    const sequences = await findAll(store, query);
    let saved = 0;
    for (let from = 0; from < sequences.length; from += batchEntries) {
      const batch = sequences.slice(from, from + batchEntries).flatMap((sequence) => store.get(sequence) ?? []);
      await write(batch.map((entry) => entryText(entry)).join(''));
      saved += batch.length;
    }
    const lost = sequences.length - saved;
    return {
      saved: plural(saved, 'entry', 'entries'),
      lacks: lost > 0 ? `${formatCount(lost)} more were dropped meanwhile` : '',
    };
  });
}

export function copyEntry(screen: Screen, entry: LogEntry): void {
  screen.copy(entryText(entry).trimEnd());
  screen.say('Sent to the clipboard, if this terminal allows that.', 'good');
}
