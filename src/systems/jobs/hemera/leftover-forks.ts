import { readProcess } from '../../../process/processes.ts';
import { asAmount, type Fields } from '../../../text/wire.ts';
import { JsonlStore } from '../../kit/jsonl-store.ts';
import { type Instance, oldestFirst } from './instances.ts';

/** A restart has asked for a fork to replace `target`. */
type ForkRequest = {
  readonly target: string;
  /** How many instances the service had. */
  readonly count: number;
  /** When that fork can have connected, on our clock. */
  readonly from: number;
  readonly until: number;
  /** The pid of the hivetop that asked. */
  readonly by: number;
};

function parseForkRequest(fields: Fields): ForkRequest | null {
  const [count, from, until, by] = [fields.count, fields.from, fields.until, fields.by].map(asAmount);
  const { target } = fields;
  return count && from && until && by && typeof target === 'string' ? { target, count, from, until, by } : null;
}

/** A replacement looks like any other fork, so this keeps what tells one that an interrupted restart has left. */
export class LeftoverForks {
  readonly #store = new JsonlStore('hemera-forks.jsonl', parseForkRequest, ({ target }) => target);

  /** Gives a way to say for how much longer the fork may come. */
  begin(target: string, count: number): (withinMs: number) => void {
    const from = Date.now();
    return (withinMs) => this.#store.note({ target, count, from, until: Date.now() + withinMs, by: process.pid });
  }

  /** Among one service's instances: the ids of those left over, by the id of the one that each was to replace. */
  among(instances: readonly Instance[]): Map<string, string> {
    const requests = this.#store.read();
    const leftovers = new Map<string, string>();
    let wanted = 0;
    for (const { id: target } of instances) {
      const request = requests.get(target);
      if (!request || instances.length - leftovers.size <= request.count) continue;
      // Another restart that is still running sees to its own.
      if (request.by !== process.pid && readProcess(request.by)) continue;
      const leftover = oldestFirst(instances).find(
        ({ id, connectedAt }) =>
          connectedAt >= request.from &&
          connectedAt <= request.until &&
          id !== target &&
          ![...leftovers.values()].includes(id),
      );
      if (!leftover) continue;
      leftovers.set(target, leftover.id);
      wanted = Math.max(wanted, request.count);
    }
    // Any more, and somebody has scaled the service since, with these counted in.
    return instances.length - leftovers.size > wanted ? new Map() : leftovers;
  }
}
