import { groupBy } from '../../../collections.ts';
import { cleanName } from '../../../text/clean.ts';
import type { Slot } from './slots.ts';

/** A process that ended without a stop call. */
export type Exit = {
  readonly slot: Slot;
  /** Milliseconds on the daemon's clock. */
  readonly at: number;
  /** Null when its start lies before the part of the log that was read. */
  readonly pid: number | null;
  /** "exit status 3", "terminated by SIGKILL". */
  readonly cause: string;
  readonly expected: boolean;
};

type Event = { readonly stamp: number; readonly name: string; readonly pid: number | null };

const eventLine =
  /^(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d),(\d{3}) \w+ (?:spawned: '([^\s']+)' with pid (\d+)|exited: (\S+) \(([^;\n]+); (not )?expected\))$/gm;

const zoneStepMs = 15 * 60_000;

/** The log is stamped in the daemon's local time. A start that it and a slot both know gives the zone. */
function zoneOffsetMs(spawns: readonly Event[], slotsNamed: ReadonlyMap<string, readonly Slot[]>): number | null {
  for (const { stamp, name, pid } of spawns.toReversed()) {
    for (const slot of slotsNamed.get(name) ?? []) {
      const gapMs = stamp - slot.start * 1000;
      const offsetMs = Math.round(gapMs / zoneStepMs) * zoneStepMs;
      if ((slot.pid ?? pid) === pid && Math.abs(gapMs - offsetMs) < 3000) return offsetMs;
    }
  }
  return null;
}

/**
 * The exits in the end of Supervisord's own log, which alone tells a crash from a clean exit once a
 * process has been started again. Null when the text says nothing of these slots.
 */
export function parseExits(text: string, slots: readonly Slot[]): Exit[] | null {
  const spawns: Event[] = [];
  const ends: (Event & Pick<Exit, 'cause' | 'expected'>)[] = [];
  const pids = new Map<string, number>();
  for (const [, day, time, ms, spawned, pid, name = '', cause = '', not] of text.matchAll(eventLine)) {
    const stamp = Date.parse(`${day}T${time}.${ms}Z`);
    if (Number.isNaN(stamp)) continue;
    if (spawned) {
      pids.set(spawned, Number(pid));
      spawns.push({ stamp, name: spawned, pid: Number(pid) });
    } else ends.push({ stamp, name, pid: pids.get(name) ?? null, cause: cleanName(cause), expected: !not });
  }
  const slotsNamed = groupBy(slots, (slot) => slot.name);
  const offsetMs = zoneOffsetMs(spawns, slotsNamed);
  if (offsetMs === null) return null;
  return ends.flatMap(({ stamp, name, pid, cause, expected }) => {
    const at = stamp - offsetMs;
    // The log leaves the group out. Of two slots with one name, it means the one that stopped then.
    const named = slotsNamed.get(name) ?? [];
    const [slot, rival] = named.length > 1 ? named.filter(({ stop }) => Math.abs(stop * 1000 + 500 - at) < 600) : named;
    return slot && !rival ? [{ slot, at, pid: named.length > 1 ? null : pid, cause, expected }] : [];
  });
}
