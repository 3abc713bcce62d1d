import type { Finding, ServiceState } from '../fleet/snapshot.ts';
import type { WorkerState } from '../model/observation.ts';
import { formatAge } from '../text/format.ts';
import { type Style, type StyledText, styled } from '../text/styled.ts';

export type State = ServiceState | WorkerState | Finding['kind'] | 'paused' | 'rolling' | 'unknown';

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
  ok: [' ', 'good'],
  running: [' ', 'good'],
  idle: [' ', 'muted'],
};

const worstFirst = new Map(Object.keys(looks).map((state, rank) => [state, rank]));

/** Trouble sorts first. Idle counts as ok, or a quiet row would jump about. */
export function stateRank(state: State): number {
  return worstFirst.get(state === 'idle' ? 'ok' : state) ?? 0;
}

/** A stale row says here how old it is, as the column for that may not fit. */
export function stateCell(state: State, ageMs: number, isAligned = true): StyledText {
  const [sign, style] = looks[state];
  const age = state === 'stale' ? ` ${formatAge(ageMs)}` : '';
  const text = `${sign} ${sign === ' ' ? state : state.toUpperCase()}${age}`;
  return styled(style, isAligned ? text : text.trimStart());
}

export function findingText({ kind, text }: Finding): StyledText {
  const [sign, style] = looks[kind];
  return styled(style === 'alarm' ? 'bad' : style, `${sign} ${text}`);
}
