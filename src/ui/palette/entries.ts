import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { parseTerms } from '../../logs/terms.ts';
import { plural } from '../../text/format.ts';
import { serviceHandlers } from '../actions.ts';
import { actionLabel, type Binding, whereItWorks } from '../bindings.ts';
import { unattendedPage } from '../details/unattended.ts';
import { queueHandlers } from '../jobs/actions.ts';
import { openJobSearch } from '../jobs/list.ts';
import { type Handlers, type KeyName, keyEntries } from '../keys.ts';
import { LogView } from '../logs/log-view.ts';
import type { Navigation } from '../navigation.ts';
import { hasRows, isTab, type TabName } from '../tabs.ts';
import type { Screen } from '../view.ts';
import type { PaletteEntry } from './palette.ts';

/** The screen as it was when the palette opened. */
type PaletteScreen = {
  readonly screen: Screen;
  readonly navigation: Navigation;
  readonly fleet: ViewSnapshot;
  readonly bindings: readonly Binding[];
  /** The keys that these handlers would give. */
  bind(handlers: Handlers): Binding[];
  /** Entries only move the cursor and press keys, so whatever guards a key guards them too. */
  press(name: KeyName): void;
};

/** A service or a queue. */
type Subject = {
  readonly label: string;
  readonly note: string;
  readonly tab: TabName;
  readonly id: string;
  handlers(): Handlers;
};

/** The actions of only so many matching subjects are worked out. */
const mostSubjectsWithActions = 10;
const mostEntries = 200;
const unlisted = new Set<KeyName>(['palette', 'sortBy']);

function keyActions({ bindings, fleet, press }: PaletteScreen): PaletteEntry[] {
  return keyEntries.flatMap(([name, { keys, group, summary, writes }]): PaletteEntry[] => {
    const binding = bindings.find((one) => one.name === name);
    if (group === 'Moving' || group === 'Dialogs' || unlisted.has(name)) return [];
    const isRefused = !binding || Boolean(binding.refusal) || (isTab(name) && !hasRows(name, fleet.snapshot));
    const elsewhere = !binding && whereItWorks(name);
    return [
      {
        label: actionLabel(name, binding?.hint || undefined),
        note: elsewhere ? `${summary} (not here)` : summary,
        key: keys[0],
        isRefused,
        needsTyping: writes || name === 'quit',
        run: () => press(name),
      },
    ];
  });
}

function subjectsOf({ screen, fleet: { snapshot } }: PaletteScreen): Subject[] {
  return [
    ...snapshot.services.map(
      (row): Subject => ({
        label: row.label,
        note: `service${row.workerCount === null ? '' : `, ${plural(row.workerCount, 'worker')}`}`,
        tab: 'services',
        id: row.name,
        handlers: () => serviceHandlers(screen, row),
      }),
    ),
    ...snapshot.queues.map(
      (row): Subject => ({
        label: row.name,
        note: `queue, ${row.origin.observation.system.name}`,
        tab: 'queues',
        id: row.id,
        handlers: () => ({ ...queueHandlers(screen, row), open: { hint: 'jobs', run() {} } }),
      }),
    ),
  ];
}

/** Puts the cursor on the subject, and there presses `then`. */
function goTo({ screen, navigation, press }: PaletteScreen, { tab, id, label }: Subject, then?: KeyName): void {
  if (!navigation.select(tab, id, screen.refresh)) screen.say(`${label} has gone.`, 'warning');
  else if (then) press(then);
}

function subjectActions(around: PaletteScreen, subject: Subject): PaletteEntry[] {
  return around
    .bind({ logs() {}, details() {}, ...subject.handlers() })
    .filter(({ hint, refusal }) => hint || refusal)
    .map(({ name, hint, writes, refusal }) => ({
      label: `${actionLabel(name, hint || undefined)} ${subject.label}`,
      note: refusal ? `${subject.note} (not possible)` : subject.note,
      isRefused: Boolean(refusal),
      needsTyping: writes,
      run: () => goTo(around, subject, name),
    }));
}

/** Whatever was typed can also be looked for. */
function searches({ screen, bindings }: PaletteScreen, text: string): PaletteEntry[] {
  const inJobs = { label: `search jobs for ${text}`, note: 'every queue and state', key: 'F' };
  const scope = { label: `all /${text}/`, terms: parseTerms(text) };
  const canFind = bindings.some(({ name, refusal }) => name === 'find' && !refusal);
  return [
    ...(canFind ? [{ ...inJobs, run: () => openJobSearch(screen, 'Find', text) }] : []),
    { label: `search logs for ${text}`, note: 'every service', run: () => screen.open(new LogView(screen, scope)) },
  ];
}

/** Lower is better. Null when some word is in neither the label nor the note. */
function rank({ label, note }: Pick<PaletteEntry, 'label' | 'note'>, words: readonly string[]): number | null {
  const name = label.toLowerCase();
  const typed = words.join(' ');
  if (name.startsWith(typed)) return name === typed ? 0 : 1;
  if (words.every((word) => name.includes(word))) return 2;
  const all = `${name} ${note.toLowerCase()}`;
  return words.every((word) => all.includes(word)) ? 3 : null;
}

function bestFirst(entries: readonly PaletteEntry[], words: readonly string[]): PaletteEntry[] {
  return entries
    .flatMap((entry) => {
      const place = rank(entry, words);
      return place === null ? [] : [{ entry, place: place + (entry.isRefused ? 2.5 : 0) }];
    })
    .sort((a, b) => a.place - b.place)
    .slice(0, mostEntries)
    .map(({ entry }) => entry);
}

/** Gives what the palette lists for a text. With no text: the views, and the actions that work here. */
export function paletteEntries(around: PaletteScreen): (text: string) => PaletteEntry[] {
  const { screen } = around;
  const alerts = {
    label: 'alerts',
    note: 'notify, record or serve metrics without a screen',
    run: () => screen.open(unattendedPage(screen)),
  };
  const actions: PaletteEntry[] = [...keyActions(around), alerts];
  const subjects = subjectsOf(around);
  const places = subjects.map((subject) => ({ ...subject, run: () => goTo(around, subject) }));
  return (text) => {
    const words = text.toLowerCase().split(' ').filter(Boolean);
    if (words.length === 0) return actions.filter(({ isRefused }) => !isRefused);
    const named = subjects
      .map((subject) => ({ subject, name: subject.label.toLowerCase() }))
      .map(({ subject, name }) => ({
        subject,
        share: words.filter((word) => name.includes(word)).join('').length / name.length,
      }))
      .filter(({ share }) => share > 0)
      .sort((a, b) => b.share - a.share)
      .slice(0, mostSubjectsWithActions);
    const all = [...actions, ...places, ...named.flatMap(({ subject }) => subjectActions(around, subject))];
    return [...bestFirst(all, words), ...searches(around, text.trim())];
  };
}
