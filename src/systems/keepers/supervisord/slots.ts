import { SourceError } from '../../../errors.ts';
import { asPid } from '../../../process/pid.ts';
import { cleanName } from '../../../text/clean.ts';
import { asAmount, asFields, asName, asText, type Fields } from '../../../text/wire.ts';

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

export function addressOf({ group, name }: Fields): string {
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

/** The name that supervisorctl shows. */
export function slotLabel({ group, name }: Slot): string {
  return group === name ? name : `${group}:${name}`;
}
