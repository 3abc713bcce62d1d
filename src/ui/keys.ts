import type { Refusal } from '../model/write.ts';

export const keyGroups = [
  'Moving',
  'Views',
  'Tables',
  'Jobs',
  'Logs',
  'Time',
  'Actions',
  'Dialogs',
  'General',
] as const;

export type KeyRecord = {
  readonly keys: readonly string[];
  readonly group: (typeof keyGroups)[number];
  readonly summary: string;
  /** Its word in the row of hints. A key with none is only in the help. */
  readonly hint?: string;
  /** It leads to a write, after a preview. Read-only mode refuses it, and pasted text never presses it. */
  readonly writes?: true;
};

/** Every key of the screen. Dispatch, hints, help and the manual all come from here. Hints keep this order. */
export const keyRecords = {
  cancel: { keys: ['esc', 'n'], group: 'Dialogs', summary: 'cancel, or hide a running restart', hint: 'cancel' },
  confirm: { keys: ['y'], group: 'Dialogs', summary: 'confirm the change shown', writes: true },
  choose: { keys: ['enter'], group: 'Dialogs', summary: 'take the selected choice', hint: 'choose', writes: true },
  assumeDrains: {
    keys: ['a', 'ctrl-a'],
    group: 'Dialogs',
    summary: 'answer that the workers finish their jobs when signalled',
  },
  allowDowntime: { keys: ['d', 'ctrl-d'], group: 'Dialogs', summary: 'allow downtime, where the preview needs it' },
  skipSingletons: { keys: ['o', 'ctrl-o'], group: 'Dialogs', summary: 'leave out services with one worker' },
  holdRollout: { keys: ['p'], group: 'Dialogs', summary: 'pause or resume a restart', hint: 'pause' },
  limit: { keys: ['l', 'ctrl-l'], group: 'Dialogs', summary: 'change no more than a number of jobs' },
  rate: { keys: ['t', 'ctrl-t'], group: 'Dialogs', summary: 'change no more than a number of jobs a second' },
  stop: {
    keys: ['x'],
    group: 'Dialogs',
    summary: 'stop after the worker or the jobs in hand',
    hint: 'stop after this one',
  },

  up: { keys: ['up', 'k'], group: 'Moving', summary: 'up' },
  down: { keys: ['down', 'j'], group: 'Moving', summary: 'down' },
  pageUp: { keys: ['pgup', 'ctrl-b'], group: 'Moving', summary: 'a page up' },
  pageDown: { keys: ['pgdn', 'ctrl-f'], group: 'Moving', summary: 'a page down' },
  top: { keys: ['g', 'home'], group: 'Moving', summary: 'first row' },
  bottom: { keys: ['G', 'end'], group: 'Moving', summary: 'last row; in logs, follow again' },
  open: { keys: ['enter'], group: 'Moving', summary: 'open the row or log entry; follow a field', hint: 'open' },
  back: { keys: ['esc'], group: 'Moving', summary: 'clear the filter or marks, else go back', hint: 'back' },
  previous: { keys: ['left'], group: 'Moving', summary: 'previous set of jobs, field or choice' },
  next: { keys: ['right'], group: 'Moving', summary: 'next set of jobs, field or choice', hint: 'next set' },

  services: { keys: ['1'], group: 'Views', summary: 'services' },
  workers: { keys: ['2'], group: 'Views', summary: 'all workers' },
  hosts: { keys: ['3'], group: 'Views', summary: 'workers by host' },
  pools: { keys: ['4'], group: 'Views', summary: 'workers by pool' },
  queues: { keys: ['5'], group: 'Views', summary: 'queues' },
  classes: { keys: ['6'], group: 'Views', summary: 'job classes' },
  events: { keys: ['7'], group: 'Views', summary: 'events' },
  running: { keys: ['8'], group: 'Views', summary: 'running jobs, longest first' },
  logs: { keys: ['l'], group: 'Views', summary: 'logs of the row, full screen', hint: 'logs' },
  filter: { keys: ['/'], group: 'Tables', summary: 'filter by regex; a leading ! inverts it', hint: 'filter' },
  search: {
    keys: ['/'],
    group: 'Logs',
    summary: 'filter: regex !regex key=value service:regex !host:regex',
    hint: 'filter',
  },

  restart: {
    keys: ['r'],
    group: 'Actions',
    summary: 'restart the marked rows, or this one',
    hint: 'restart',
    writes: true,
  },
  retry: {
    keys: ['r'],
    group: 'Actions',
    summary: 'retry the job, group, search or queue',
    hint: 'retry',
    writes: true,
  },
  delete: {
    keys: ['x'],
    group: 'Actions',
    summary: 'delete jobs, after saving them to a file',
    hint: 'delete',
    writes: true,
  },
  promote: { keys: ['n'], group: 'Actions', summary: 'run delayed jobs now', hint: 'run now', writes: true },
  undo: { keys: ['u'], group: 'Actions', summary: 'put back the jobs of the last delete', hint: 'undo', writes: true },
  holdQueue: { keys: ['z'], group: 'Actions', summary: 'pause or resume the queue', hint: 'pause queue', writes: true },
  scaleUp: { keys: ['+', '='], group: 'Actions', summary: 'one worker more', hint: 'scale', writes: true },
  scaleDown: { keys: ['-'], group: 'Actions', summary: 'one worker fewer', writes: true },
  act: {
    keys: ['a'],
    group: 'Actions',
    summary: 'what else can be done to a worker: quiet, stop, kill and more',
    hint: 'actions',
    writes: true,
  },
  progress: { keys: ['o'], group: 'Actions', summary: 'show the running or last change', hint: 'progress' },

  group: { keys: ['b'], group: 'Jobs', summary: 'group by class and error, by class, or not at all' },
  workerLogs: { keys: ['w'], group: 'Jobs', summary: "logs of a running job's worker", hint: 'worker logs' },
  secrets: { keys: ['v'], group: 'Jobs', summary: 'show or mask passwords and tokens in arguments' },
  reload: { keys: ['ctrl-r'], group: 'Jobs', summary: 'read the jobs again' },

  patterns: { keys: ['P'], group: 'Logs', summary: 'fold the entries into patterns', hint: 'patterns' },
  hide: { keys: ['h'], group: 'Logs', summary: "hide a pattern's entries, or show them again" },
  nextError: { keys: ['e'], group: 'Logs', summary: 'next error', hint: 'next error' },
  previousError: { keys: ['E'], group: 'Logs', summary: 'previous error' },
  jump: { keys: ['T'], group: 'Logs', summary: 'jump to a time', hint: 'time' },
  level: { keys: ['v'], group: 'Logs', summary: 'choose the lowest level shown', hint: 'level' },
  everything: { keys: ['a'], group: 'Logs', summary: 'all logs, or only those of the row', hint: 'all' },
  follow: { keys: ['s'], group: 'Logs', summary: 'stop or start following', hint: 'follow' },
  wrap: { keys: ['w'], group: 'Logs', summary: 'wrap long lines', hint: 'wrap' },
  times: { keys: ['t'], group: 'Logs', summary: 'hide or show times' },
  divider: { keys: ['m'], group: 'Logs', summary: 'draw a line under the newest entry' },
  copy: { keys: ['c'], group: 'Logs', summary: 'copy the entry to the clipboard' },
  save: {
    keys: ['ctrl-s'],
    group: 'Logs',
    summary: 'save the matching log entries, the jobs or the events to a new file',
    hint: 'save',
  },

  details: {
    keys: ['d'],
    group: 'Views',
    summary: 'details of the row, and what is unknown or not offered',
    hint: 'details',
  },
  overview: { keys: ['i'], group: 'Views', summary: 'every finding, source and notice' },
  find: { keys: ['F'], group: 'Jobs', summary: 'find jobs in every queue and state', hint: 'find job' },
  stepBack: { keys: ['['], group: 'Time', summary: 'a step back in time', hint: 'rewind' },

  sort: { keys: ['s'], group: 'Tables', summary: 'sort menu; the same column again reverses', hint: 'sort' },
  sortBy: {
    keys: ['S', 'W', 'P', 'H', 'I', 'M', 'N', 'C', 'E', 'U', 'L'],
    group: 'Tables',
    summary: 'sort by service, workers, pool, host, pid, memory, notifications, jobs, errors, CPU, load',
  },
  mark: { keys: ['space'], group: 'Tables', summary: 'mark the row', hint: 'mark' },

  stepForward: { keys: [']'], group: 'Time', summary: 'a step forward in time', hint: 'forward' },
  jumpBack: { keys: ['('], group: 'Time', summary: 'a whole period back' },
  jumpForward: { keys: [')'], group: 'Time', summary: 'a whole period forward' },
  previousFinding: { keys: ['{'], group: 'Time', summary: 'go to where the previous finding was raised' },
  nextFinding: { keys: ['}'], group: 'Time', summary: 'go to where the next finding was raised' },
  zoomOut: { keys: ['<'], group: 'Time', summary: 'zoom out: show a longer period, up to a week' },
  zoomIn: { keys: ['>'], group: 'Time', summary: 'zoom in: show a shorter period' },
  goToTime: { keys: ['@'], group: 'Time', summary: 'go to a time' },
  now: { keys: ['0'], group: 'Time', summary: 'return to now', hint: 'now' },
  export: { keys: ['X'], group: 'Time', summary: 'export the period shown, as a recording or a Markdown timeline' },

  pause: { keys: ['p'], group: 'General', summary: 'freeze the screen; collecting goes on', hint: 'freeze' },
  pane: { keys: ['tab'], group: 'General', summary: 'switch between table and logs', hint: 'pane' },
  zoom: { keys: ['f'], group: 'General', summary: 'give the pane the whole screen', hint: 'zoom' },
  context: { keys: ['c'], group: 'General', summary: 'switch context', hint: 'context' },
  suspend: { keys: ['ctrl-z'], group: 'General', summary: 'suspend to the shell' },
  palette: {
    keys: [':'],
    group: 'General',
    summary: 'find a view, action, service or queue by name',
    hint: 'go to',
  },
  help: { keys: ['?'], group: 'General', summary: 'all the keys', hint: 'help' },
  quit: { keys: ['q', 'Q', 'ctrl-c'], group: 'General', summary: 'quit', hint: 'quit' },
} as const satisfies Readonly<Record<string, KeyRecord>>;

export type KeyName = keyof typeof keyRecords;

export const keyEntries = Object.entries(keyRecords) as readonly (readonly [KeyName, KeyRecord])[];

type Run = (key: string) => void;

/** What keys do right now. One that is left out, false or a refusal is not offered, and pressing it says why. */
export type Handlers = Readonly<
  Partial<Record<KeyName, Run | { readonly hint: string; readonly run: Run } | Refusal | false>>
>;

/** The handlers that move a position `by` some rows. */
export function moveHandlers(move: (by: number) => void, pageRows: number): Handlers {
  return {
    up: () => move(-1),
    down: () => move(1),
    pageUp: () => move(-pageRows),
    pageDown: () => move(pageRows),
    top: () => move(Number.NEGATIVE_INFINITY),
    bottom: () => move(Number.POSITIVE_INFINITY),
  };
}
