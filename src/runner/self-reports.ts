import { sumKnown } from '../collections.ts';
import { asPid } from '../process/pid.ts';
import { decodeFigures } from '../protocols/pool/decode.ts';
import { type JobFigures, maxWorkers } from '../protocols/pool/protocol.ts';
import { parseFields } from '../text/wire.ts';

const freshMs = 5000;

/** What a worker's processes say of themselves, through the reporter library or lines of their own. */
export class SelfReports {
  /** The processes that have said that they finish their jobs on the stop signal. Null for one that gave no pid. */
  readonly draining = new Set<number | null>();
  #heardAt: number | null = null;
  readonly #latest = new Map<number | null, { readonly figures: JobFigures; readonly at: number }>();

  /** Gives false for a line that is no report after all. */
  add(line: string): boolean {
    const fields = parseFields(line);
    if (!fields) return false;
    this.#heardAt = performance.now();
    const pid = asPid(fields.pid);
    if (this.#latest.size < maxWorkers || this.#latest.has(pid)) {
      this.#latest.set(pid, { figures: decodeFigures(fields), at: this.#heardAt });
      this.draining[fields.drains === true ? 'add' : 'delete'](pid);
    }
    return true;
  }

  /** Null for a worker that has never reported. */
  get silentMs(): number | null {
    return this.#heardAt === null ? null : performance.now() - this.#heardAt;
  }

  /** Only those that are known, over all processes that still report. */
  figures(): JobFigures {
    if (this.#latest.size === 0) return {};
    for (const [pid, { at }] of this.#latest) if (performance.now() - at > freshMs) this.#latest.delete(pid);
    if (this.#latest.size > 0) for (const pid of this.draining) if (!this.#latest.has(pid)) this.draining.delete(pid);
    const all = Array.from(this.#latest.values(), ({ figures }) => figures);
    const sum = (name: keyof JobFigures): number | null => sumKnown(all.map((figures) => figures[name]));
    const load = sum('loadPercent');
    // Percentiles of several processes cannot be combined.
    const only = all.length === 1 ? all[0] : undefined;
    const figures: JobFigures = {
      jobsPerSec: sum('jobsPerSec'),
      errorsPerSec: sum('errorsPerSec'),
      loadPercent: load === null ? null : load / all.length,
      busy: sum('busy'),
      p50Ms: only?.p50Ms,
      p95Ms: only?.p95Ms,
    };
    return Object.fromEntries(Object.entries(figures).filter(([, value]) => typeof value === 'number'));
  }
}
