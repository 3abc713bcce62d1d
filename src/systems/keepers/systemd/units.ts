import { constants } from 'node:os';
import { getOrAdd } from '../../../collections.ts';
import { fromLinuxSignal, signalNumber } from '../../../process/signals.ts';
import { refuseUnseenWrapper } from '../../../process/stop/wrappers.ts';
import { cleanName } from '../../../text/clean.ts';
import type { Slot } from '../../kit/slots/slot.ts';
import { readCommand } from '../../profiles/command.ts';

/** All that is asked of systemd. Any user could read `Environment` too. */
export const properties = [
  'Id,LoadState,ActiveState,SubState,Job,Type,FragmentPath,InvocationID,MainPID,NRestarts,Result,TriggeredBy',
  'ExecStart,ExecStop,ExecMainStartTimestamp,ExecMainExitTimestamp,ExecMainPID,ExecMainCode,ExecMainStatus',
  'Restart,RestartUSec,KillMode,KillSignal,TimeoutStopUSec,StandardOutput,NeedDaemonReload',
].join(',');

/** How a main process ended. `status` is its exit code, or Linux's number for the signal. */
export type MainExit = { readonly isSignal: boolean; readonly status: number };

/** A service unit. Its address is its full name. */
export type Unit = Slot & {
  /** What follows the "@" in the name of a template's instance. */
  readonly instance: string | null;
  readonly activeState: string;
  readonly subState: string;
  readonly type: string;
  /** New for each start, and stamped on the journal's entries. */
  readonly invocation: string;
  /** Automatic ones, since it was last started by hand. */
  readonly restarts: number;
  readonly result: string;
  /** Until the next start wipes it. `time` is on its machine's clock. */
  readonly lastExit: (MainExit & { readonly pid: number; readonly time: number }) | null;
  readonly restart: string;
  readonly restartDelayMs: number;
  readonly killMode: string;
  readonly stopTimeoutMs: number;
  /** Its ExecStop does more than send a signal. */
  readonly stopsByCommand: boolean;
  /** Null if to the journal. */
  readonly outputGoesTo: string | null;
  /** A timer or a socket starts it when it is needed. */
  readonly isTriggered: boolean;
  /** Its file came with a package of the system. */
  readonly isPackaged: boolean;
  readonly hasChangedOnDisk: boolean;
};

export type UnitContext = { readonly stopSignal: number | undefined; toOurClock(time: number): number };

const spanMs: Readonly<Record<string, number>> = {
  us: 0.001,
  ms: 1,
  s: 1000,
  min: 60_000,
  h: 3_600_000,
  d: 86_400_000,
  w: 604_800_000,
  month: 2_629_800_000,
  y: 31_557_600_000,
};

/** Such as "1min 30s". */
export function parseSpan(text: string): number {
  if (text === 'infinity') return Number.POSITIVE_INFINITY;
  const parts = text.matchAll(/(?<![\d.])(\d+(?:\.\d+)?)(us|ms|s|min|month|h|d|w|y)\b/g);
  return [...parts].reduce((sum, [, count, unit = '']) => sum + Number(count) * (spanMs[unit] ?? 0), 0);
}

/** It is in whole seconds, so the middle of that second is given. 0 for none. */
function parseTime(text: string): number {
  const [, day, clock] = / (\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)/.exec(text) ?? [];
  return Date.parse(`${day}T${clock}.500Z`) || 0;
}

/** A template's instances share their service. */
export function serviceOf(name: string): string {
  return cleanName(name.replace(/(?:@.*)?\.service$/s, ''));
}

/** One map for each unit. A command is printed as it is, with any line feeds. */
function readBlocks(output: string): Map<string, string>[] {
  const blocks = [new Map<string, string>()];
  const line =
    /(Exec(?:Start|Stop))=\{ path=[^\n]*? ; argv\[\]=(.*?) ; ignore_errors=[^\n]*\n|([^=\n]*)=?([^\n]*)\n/gsy;
  for (const [, exec, words, key = exec ?? '', value = words ?? ''] of output.matchAll(line)) {
    const block = blocks.at(-1) as Map<string, string>;
    if (key === '') blocks.push(new Map());
    else block.set(key, exec && block.has(key) ? `${block.get(key)}\n${value}` : value);
  }
  return blocks;
}

/** The signal of an ExecStop such as `/bin/kill -s QUIT $MAINPID`. TSTP only quiets a worker. */
function signalOfStop(command: string): number | undefined {
  const match = /^(?:\S*\/)?kill (?:-(?:s |-signal[ =])?(\w+) )?\$\{?MAINPID\}?$/.exec(command);
  const name = match && (match[1] ?? 'TERM');
  if (!name || name.endsWith('TSTP')) return undefined;
  return Number(name) ? fromLinuxSignal(Number(name)) : signalNumber(name);
}

function phaseOf(activeState: string, subState: string, pid: number | null, hasJob: boolean): Slot['phase'] {
  if (subState.includes('auto-restart')) return 'waiting';
  if (activeState === 'inactive' || activeState === 'failed') return hasJob ? 'starting' : 'down';
  if (activeState === 'deactivating') return pid === null ? 'waiting' : 'stopping';
  if (activeState === 'activating') return 'starting';
  return subState === 'exited' ? 'down' : 'running';
}

/** The output of `systemctl show`, without repeats. */
export function parseUnits(output: string, { stopSignal, toOurClock }: UnitContext): Unit[] {
  const units = new Map<string, Unit>();
  const byLine = new Map<string, Pick<Unit, 'command' | 'mayBeWrapped'>>();
  for (const block of readBlocks(output)) {
    const text = (key: string): string => block.get(key) ?? '';
    const word = (key: string): string => cleanName(text(key));
    const number = (key: string): number => Number.parseInt(text(key), 10) || 0;
    const [address, activeState, subState] = [word('Id'), word('ActiveState'), word('SubState')];
    if (!address.endsWith('.service') || (text('LoadState') !== 'loaded' && activeState === 'inactive')) continue;
    const line = text('ExecStart');
    const pid = number('MainPID') > 0 ? number('MainPID') : null;
    const start = parseTime(text('ExecMainStartTimestamp'));
    const instance = /@(.*)\.service$/.exec(address)?.[1] ?? null;
    const ownSignal = signalOfStop(text('ExecStop'));
    const output = word('StandardOutput');
    const code = number('ExecMainCode');
    const exit = { isSignal: code > 1, status: number('ExecMainStatus'), pid: number('ExecMainPID') };
    units.set(address, {
      ...getOrAdd(byLine, line, () => ({
        command: line === '' ? undefined : readCommand(line),
        mayBeWrapped: refuseUnseenWrapper(line) !== null,
      })),
      address,
      label: address.replace(/\.service$/, ''),
      service: serviceOf(address),
      // An instance that has a name and not a number is told by that what to work on.
      program: instance === null || /^\d+$/.test(instance) ? undefined : instance.replace(/[-_.]?\d+$/, ''),
      pid,
      start,
      startedAt: pid === null ? null : Math.min(Date.now(), toOurClock(start)),
      phase: phaseOf(activeState, subState, pid, number('Job') > 0),
      stopSignal: stopSignal ?? ownSignal ?? fromLinuxSignal(number('KillSignal')) ?? constants.signals.SIGTERM,
      instance,
      activeState,
      subState,
      type: word('Type'),
      invocation: word('InvocationID'),
      restarts: number('NRestarts'),
      result: word('Result'),
      lastExit: code > 0 && pid === null ? { ...exit, time: parseTime(text('ExecMainExitTimestamp')) } : null,
      restart: word('Restart'),
      restartDelayMs: parseSpan(text('RestartUSec')),
      killMode: word('KillMode'),
      stopTimeoutMs: parseSpan(text('TimeoutStopUSec')),
      stopsByCommand: text('ExecStop') !== '' && ownSignal === undefined,
      outputGoesTo: /^(?:journal|syslog|kmsg)/.test(output) ? null : output,
      isTriggered: text('TriggeredBy') !== '',
      isPackaged: /^(?:\/usr)?\/lib\//.test(text('FragmentPath')),
      hasChangedOnDisk: text('NeedDaemonReload') === 'yes',
    });
  }
  return [...units.values()].sort((a, b) => a.address.length - b.address.length || (a.address < b.address ? -1 : 1));
}
