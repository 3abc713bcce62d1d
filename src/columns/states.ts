import type { Finding, ServiceState } from '../fleet/snapshot.ts';
import type { Unjudged } from '../fleet/unjudged.ts';
import type { WorkerState } from '../model/observation.ts';
import { formatAge } from '../text/format.ts';
import { type Style, type StyledText, styled } from '../text/styled.ts';

/** `partly ok`: it has no finding, but not all of it could be judged. */
export type State = ServiceState | WorkerState | Finding['kind'] | 'paused' | 'rolling' | 'partly ok';

/** Every state has a sign and a word as well as a colour. */
const looks: Readonly<Record<State, readonly [sign: string, style: Style]>> = {
  unreachable: ['!', 'alarm'],
  down: ['!', 'alarm'],
  failed: ['!', 'alarm'],
  crashing: ['!', 'alarm'],
  errors: ['!', 'alarm'],
  unserved: ['!', 'alarm'],
  stuck: ['!', 'alarm'],
  short: ['!', 'warning'],
  memory: ['!', 'warning'],
  busy: ['!', 'warning'],
  backlog: ['!', 'warning'],
  unreadable: ['?', 'warning'],
  stale: ['?', 'warning'],
  unknown: ['?', 'warning'],
  empty: ['?', 'warning'],
  paused: ['~', 'warning'],
  rolling: ['~', 'accent'],
  draining: ['~', 'accent'],
  starting: ['~', 'accent'],
  stopped: [' ', 'muted'],
  'partly ok': ['?', 'muted'],
  ok: [' ', 'good'],
  running: [' ', 'good'],
  idle: [' ', 'muted'],
};

const worstFirst = new Map(Object.keys(looks).map((state, rank) => [state, rank]));

/** Trouble sorts first. States that come and go in a healthy row count as ok, or it would jump about. */
export function stateRank(state: State): number {
  return worstFirst.get(state === 'idle' || state === 'partly ok' ? 'ok' : state) ?? 0;
}

/** A stale row says here how old it is, as the column for that may not fit. */
export function stateCell(state: State, ageMs: number, isAligned = true): StyledText {
  const [sign, style] = looks[state];
  const age = state === 'stale' ? ` ${formatAge(ageMs)}` : '';
  const word = state === 'partly ok' ? 'ok' : sign === ' ' ? state : state.toUpperCase();
  const text = `${sign} ${word}${age}`;
  return styled(style, isAligned ? text : text.trimStart());
}

export function findingText({ kind, text, unknown }: Finding): StyledText {
  const [sign, style] = looks[unknown ? 'unknown' : kind];
  return styled(style === 'alarm' ? 'bad' : style, `${sign} ${text}`);
}

export function unjudgedText({ text, blocking }: Unjudged): StyledText {
  return styled(blocking ? 'warning' : 'muted', `? not judged: ${text}`);
}
