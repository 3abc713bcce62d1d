import type { Finding, Snapshot } from '../fleet/snapshot.ts';
import { formatDuration } from '../text/format.ts';

/** A finding was raised or has cleared, and has stayed so for long enough to tell someone. */
export type Alert = {
  readonly event: 'raised' | 'cleared';
  readonly time: number;
  /** As it was last seen. When it clears with `unknown` set, nobody saw it end. */
  readonly finding: Finding;
  /** A whole sentence. */
  readonly text: string;
};

/** How long a finding must have held in all before it is raised. */
const raiseAfterMs = 5000;
/** How long it must stay away before it is cleared. This doubles each time that it comes back soon afterwards. */
const clearAfterMs = 15_000;
const longestClearAfterMs = 600_000;
const soonMs = 900_000;
/** Snapshots come about once a second. */
const longestStepMs = 2000;

/** One spell of a finding, over any short gaps. */
type Spell = {
  finding: Finding;
  /** The finding as it was first seen. */
  readonly first: Finding;
  readonly clearAfterMs: number;
  heldMs: number;
  absentMs: number;
  isRaised: boolean;
};

/** A source that goes from slow to lost has one trouble, not two. */
function keyOf({ id, scope, rowId }: Finding): string {
  return scope === 'source' ? `source ${rowId}` : id;
}

function newSpell(finding: Finding, last: Spell | undefined): Spell {
  const waitMs = Math.min(longestClearAfterMs, (last?.clearAfterMs ?? clearAfterMs) * (last?.isRaised ? 2 : 1));
  return { finding, first: finding, clearAfterMs: waitMs, heldMs: 0, absentMs: 0, isRaised: false };
}

function isOver({ absentMs, clearAfterMs }: Spell): boolean {
  return absentMs >= clearAfterMs;
}

function cleared({ finding, first, absentMs }: Spell, time: number): Alert {
  const lasted = `${first.onset === 'known' ? '' : 'at least '}${formatDuration(time - absentMs - first.since)}`;
  const how = finding.unknown ? 'can no longer be judged' : `over after ${lasted}`;
  return { event: 'cleared', time, finding, text: `${how}: ${finding.text}` };
}

/** Turns the findings of each snapshot into alerts, and holds back those that come and go. */
export class Alerts {
  readonly #spells = new Map<string, Spell>();
  #time: number | undefined;

  step({ findings, time }: Pick<Snapshot, 'findings' | 'time'>): Alert[] {
    // A clock that jumps, or a machine that slept, is no evidence of how long anything lasted.
    const passedMs = Math.min(Math.max(0, time - (this.#time ?? time)), longestStepMs);
    this.#time = time;
    const present = new Map(findings.map((finding) => [keyOf(finding), finding]));
    const alerts: Alert[] = [];
    for (const [key, finding] of present) {
      const spell = this.#spells.get(key);
      if (!spell || isOver(spell)) {
        this.#spells.set(key, newSpell(finding, spell));
        continue;
      }
      [spell.finding, spell.absentMs] = [finding, 0];
      if (!finding.unknown) spell.heldMs += passedMs;
      if (spell.isRaised || spell.heldMs < raiseAfterMs) continue;
      spell.isRaised = true;
      alerts.push({ event: 'raised', time, finding, text: finding.text });
    }
    for (const [key, spell] of this.#spells) {
      if (present.has(key)) continue;
      const wasOver = isOver(spell);
      spell.absentMs += passedMs;
      if (spell.isRaised && !wasOver && isOver(spell)) alerts.push(cleared(spell, time));
      if (spell.absentMs > soonMs) this.#spells.delete(key);
    }
    return alerts;
  }
}
