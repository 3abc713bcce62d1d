import { SourceError } from '../../../errors.ts';
import { asPid } from '../../../process/pid.ts';
import { cleanName } from '../../../text/clean.ts';
import { asAmount, asFields, asName, type Fields } from '../../../text/wire.ts';
import { type Command, readCommand } from './command.ts';

/** A configured process. It outlives the pids that run in it. */
export type Slot = {
  /** `group:name` as Supervisord spells it: for calls, not for showing. */
  readonly address: string;
  readonly group: string;
  readonly name: string;
  /** Supervisord's own word: STOPPED, STARTING, RUNNING, BACKOFF, STOPPING, EXITED, FATAL or UNKNOWN. */
  readonly state: string;
  readonly pid: number | null;
  /** The last start and exit, and the present, in whole seconds on the daemon's clock. Zero for never. */
  readonly start: number;
  readonly stop: number;
  readonly now: number;
  readonly exitStatus: number;
  readonly error: string | null;
  /** Empty where there is none. */
  readonly logFiles: { readonly stdout: string; readonly stderr: string };
};

/** How a slot is set up. Old versions of Supervisord tell none of it. */
export type Program = {
  readonly command: Command;
  readonly stopSignal: number;
  readonly stopWaitSec: number;
  readonly startSec: number;
};

function asText(value: unknown): string {
  return typeof value === 'string' ? value : '';
}

function addressOf({ group, name }: Fields): string {
  return `${asText(group)}:${asText(name)}`;
}

export function parseSlot(value: unknown): Slot {
  const info = asFields(value) ?? {};
  const [group, name, state] = [asName(info.group), asName(info.name), asName(info.statename)];
  if (!group || !name || !state) throw new SourceError('the server sent a process without a name or state');
  // These errors quote the whole command line, which may hold secrets.
  const error = asText(info.spawnerr).replace(/^(can't parse command).*/s, '$1');
  return {
    address: addressOf(info),
    group,
    name,
    state,
    pid: asPid(info.pid),
    start: asAmount(info.start) ?? 0,
    stop: asAmount(info.stop) ?? 0,
    now: asAmount(info.now) ?? 0,
    exitStatus: typeof info.exitstatus === 'number' ? info.exitstatus : 0,
    error: error === '' ? null : cleanName(error),
    logFiles: { stdout: asText(info.stdout_logfile), stderr: asText(info.stderr_logfile) },
  };
}

export function parseSlots(value: unknown): Slot[] {
  if (!Array.isArray(value)) throw new SourceError('the server sent no list of processes');
  return value.map(parseSlot);
}

/** By the slot's address. */
export function parsePrograms(value: unknown): Map<string, Program> {
  const programs = new Map<string, Program>();
  for (const entry of Array.isArray(value) ? value : []) {
    const info = asFields(entry) ?? {};
    const stopSignal = asAmount(info.stopsignal);
    if (!stopSignal) continue;
    programs.set(addressOf(info), {
      command: readCommand(asText(info.command)),
      stopSignal,
      stopWaitSec: asAmount(info.stopwaitsecs) ?? 0,
      startSec: asAmount(info.startsecs) ?? 0,
    });
  }
  return programs;
}

/** The name that supervisorctl shows. */
export function slotLabel({ group, name }: Slot): string {
  return group === name ? name : `${group}:${name}`;
}

/** One run of a slot. Pids alone repeat when a container starts anew. */
export function runId({ address, pid, start }: Pick<Slot, 'address' | 'pid' | 'start'>): string {
  return `${address} ${pid} ${start}`;
}

/** The same for the slots that `numprocs` makes of one program. */
export function programKey({ group, name }: Slot): string {
  return `${group}:${name.replace(/\d+/g, '')}`;
}

export function parseRunId(id: string): Pick<Slot, 'address' | 'pid' | 'start'> {
  const [start, pid, ...address] = id.split(' ').reverse();
  return { address: address.reverse().join(' '), pid: Number(pid) || null, start: Number(start) };
}
