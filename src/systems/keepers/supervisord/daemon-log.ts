import { groupBy } from '../../../collections.ts';
import { cleanName } from '../../../text/clean.ts';
import type { Run } from '../../kit/slots/run.ts';
import type { Slot } from './slots.ts';

/** How a process ended. */
export type Exit = {
  readonly slot: Slot;
  /** Milliseconds on the daemon's clock. */
  readonly at: number;
  /** Null when its start lies before the part of the log that was read. */
  readonly run: Run | null;
  /** "exit status 3", "terminated by SIGKILL". */
  readonly cause: string;
  /** With a status that the config allows. */
  readonly expected: boolean;
  /** After a stop call. */
  readonly stopped: boolean;
};

/** `stamp` is in the daemon's local time. */
type Spawn = { readonly stamp: number; readonly name: string; readonly pid: number };
type End = Pick<Exit, 'cause' | 'expected' | 'stopped'> & {
  readonly stamp: number;
  readonly name: string;
  readonly spawn?: Spawn;
};

const eventLine =
  /^(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d),(\d{3}) \w+ (?:spawned: '([^\s']+)' with pid (\d+)|(exited|stopped): (\S+) \(([^;\n]+?)(?:; (not )?expected)?\))$/gm;

const zoneStepMs = 15 * 60_000;

/** The log is stamped in the daemon's local time. A start or an exit that it and a slot both know gives the zone. */
function zoneOffsetMs(events: readonly (Spawn | End)[], slotsNamed: ReadonlyMap<string, Slot[]>): number | null {
  for (const event of events.toReversed()) {
    for (const slot of slotsNamed.get(event.name) ?? []) {
      const gapMs = event.stamp - ('pid' in event ? slot.start : slot.stop) * 1000;
      const offsetMs = Math.round(gapMs / zoneStepMs) * zoneStepMs;
      const isSameRun = !('pid' in event) || (slot.pid ?? event.pid) === event.pid;
      if (isSameRun && Math.abs(gapMs - offsetMs) < 3000) return offsetMs;
    }
  }
  return null;
}

/**
 * The exits in the end of Supervisord's own log, which alone tells a crash from a clean exit once a
 * process has been started again. Null when the text says nothing of these slots.
 */
export function parseExits(text: string, slots: readonly Slot[]): Exit[] | null {
  const events: (Spawn | End)[] = [];
  const spawns = new Map<string, Spawn>();
  for (const [, day, time, ms, spawned, pid, verb, name = '', cause = '', not] of text.matchAll(eventLine)) {
    const stamp = Date.parse(`${day}T${time}.${ms}Z`);
    if (Number.isNaN(stamp)) continue;
    const spawn = spawned ? { stamp, name: spawned, pid: Number(pid) } : undefined;
    if (spawn) spawns.set(spawn.name, spawn);
    events.push(
      spawn ?? {
        stamp,
        name,
        spawn: spawns.get(name),
        cause: cleanName(cause),
        expected: verb === 'exited' && !not,
        stopped: verb === 'stopped',
      },
    );
  }
  const slotsNamed = groupBy(slots, (slot) => slot.name);
  const offsetMs = zoneOffsetMs(events, slotsNamed);
  if (offsetMs === null) return null;
  return events.flatMap((event) => {
    if ('pid' in event) return [];
    const { stamp, name, spawn, cause, expected, stopped } = event;
    const at = stamp - offsetMs;
    // The log leaves the group out. Of two slots with one name, it means the one that stopped then.
    const named = slotsNamed.get(name) ?? [];
    const [slot, rival] = named.length > 1 ? named.filter(({ stop }) => Math.abs(stop * 1000 + 500 - at) < 600) : named;
    if (!slot || rival) return [];
    const start = spawn && named.length === 1 ? Math.floor((spawn.stamp - offsetMs) / 1000) : null;
    const run = spawn && start !== null ? { address: slot.address, pid: spawn.pid, start } : null;
    return [{ slot, at, run, cause, expected, stopped }];
  });
}
