import type { Refusal } from '../model/write.ts';
import { type Handlers, type KeyName, type KeyRecord, keyEntries, keyRecords } from './keys.ts';

/** A key in force. With a `refusal` it is not offered, and pressing it only says that. */
export type Binding = KeyRecord & Partial<Refusal> & { readonly name: KeyName; readonly run: (key: string) => void };

/** The keys in force. Where two share a key, one that works has it, and then the first in `keyRecords`. */
export function bind(handlers: Handlers): Binding[] {
  const bindings = new Map<string | undefined, Binding>();
  for (const [name, { keys, group, summary, hint, writes }] of keyEntries) {
    const handler = handlers[name];
    const taken = bindings.get(keys[0]);
    if (!handler || (taken && (!taken.refusal || 'refusal' in handler))) continue;
    const own = typeof handler === 'function' ? { hint, run: handler } : handler;
    bindings.delete(keys[0]);
    bindings.set(keys[0], { name, keys, group, summary, writes, hint: '', run() {}, ...own });
  }
  return [...bindings.values()];
}

const inLogs = 'in the logs (l)';
const onWorkers = 'on services and workers (1, 2)';
const onServices = 'on one service (1)';
const inTables = 'in tables';

/** Where a key works, for when it is pressed elsewhere. A key that is left out works wherever its group does. */
const places: Readonly<Partial<Record<KeyName | KeyRecord['group'], string>>> = {
  Logs: inLogs,
  Tables: inTables,
  Jobs: 'in a list of jobs (5, then enter)',
  Time: 'in the past ([)',
  restart: onWorkers,
  act: onWorkers,
  scaleUp: onServices,
  scaleDown: onServices,
  retry: 'on failed jobs and their queue (5)',
  delete: 'on a queue (5), and on jobs that are not running',
  promote: 'on delayed jobs and their queue (5)',
  holdQueue: 'on a queue (5)',
  undo: 'after jobs were deleted from this screen',
  progress: 'after a change was started from this screen',
  mark: 'on rows that can be changed together',
  logs: 'on a row of a table, or on a job',
  details: 'on services, workers, queues and jobs',
  workerLogs: 'on a running job (8)',
  hide: 'on log patterns (l, then P)',
  save: 'in the logs (l), on jobs and on events (7)',
  find: 'where a source stores jobs, and not in the past',
  pane: 'on a table with logs below it',
  zoom: 'on a table with logs below it',
  context: 'when the config file has another context',
};

/** What to call a key's action: its hint, or else its name in words. */
export function actionLabel(name: KeyName, hint = (keyRecords[name] as KeyRecord).hint): string {
  return hint || name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
}

/** "restart works on services and workers (1, 2)". Null for a key that needs no explaining, such as an arrow. */
export function whereItWorks(name: KeyName): string | null {
  const place = places[name] ?? places[keyRecords[name].group];
  return place ? `${actionLabel(name)} works ${place}` : null;
}

/** What to say of a key that nothing takes. */
export function whyNotHere(key: string): string | null {
  const names = keyEntries.filter(([, { keys, group }]) => keys.includes(key) && group !== 'Dialogs');
  if (names.length === 0) return `${key} is not a key. Press : to find an action by name, or ? for all the keys.`;
  const reasons = names.flatMap(([name]) => whereItWorks(name) ?? []);
  return reasons.length > 0 ? `Not here: ${reasons.join('; ')}.` : null;
}
