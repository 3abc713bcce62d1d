import { readProcess } from '../../../process/processes.ts';
import { asAmount, type Fields } from '../../../text/wire.ts';
import { JsonlStore } from '../../kit/jsonl-store.ts';
import { type Instance, oldestFirst } from './instances.ts';

/** A restart has asked for a fork to replace `target`. */
type Trial = {
  readonly target: string;
  /** How many instances the service had. */
  readonly count: number;
  /** When that fork can have connected, on our clock. */
  readonly from: number;
  readonly until: number;
  /** The pid of the hivetop that asked. */
  readonly by: number;
};

function parseTrial(fields: Fields): Trial | null {
  const [count, from, until, by] = [fields.count, fields.from, fields.until, fields.by].map(asAmount);
  const { target } = fields;
  return count && from && until && by && typeof target === 'string' ? { target, count, from, until, by } : null;
}

/** A replacement looks like any other fork, so this keeps what tells one that an interrupted restart has left. */
export class Extras {
  readonly #book = new JsonlStore('hemera-forks.jsonl', parseTrial, ({ target }) => target);

  /** Gives a way to say for how much longer the fork may come. */
  begin(target: string, count: number): (withinMs: number) => void {
    const from = Date.now();
    return (withinMs) => this.#book.note({ target, count, from, until: Date.now() + withinMs, by: process.pid });
  }

  /** Among one service's instances: the ids of those left over, by the id of the one that each was to replace. */
  among(instances: readonly Instance[]): Map<string, string> {
    const trials = this.#book.read();
    const extras = new Map<string, string>();
    let wanted = 0;
    for (const { id: target } of instances) {
      const trial = trials.get(target);
      if (!trial || instances.length - extras.size <= trial.count) continue;
      // Another restart that is still running sees to its own.
      if (trial.by !== process.pid && readProcess(trial.by)) continue;
      const extra = oldestFirst(instances).find(
        ({ id, connectedAt }) =>
          connectedAt >= trial.from &&
          connectedAt <= trial.until &&
          id !== target &&
          ![...extras.values()].includes(id),
      );
      if (!extra) continue;
      extras.set(target, extra.id);
      wanted = Math.max(wanted, trial.count);
    }
    // Any more, and somebody has scaled the service since, with these counted in.
    return instances.length - extras.size > wanted ? new Map() : extras;
  }
}
