import { unique } from '../../collections.ts';
import { UsageError } from '../../errors.ts';
import type { QueueRow } from '../../fleet/snapshot.ts';
import { type AnyJobSet, allJobSets, type JobRead, jobStates, type StoredJob } from '../../model/job-controls.ts';
import { cleanName } from '../../text/clean.ts';
import { guardedFilter, Pattern } from '../../text/pattern.ts';

/** Chooses jobs, for lists and writes alike. A job must meet every condition that is given. */
export type JobQuery = {
  /** Every queue unless given. */
  readonly queues?: readonly QueueRow[];
  /** In place of `queues`: those of this name, also where only stored jobs name it. */
  readonly queueName?: string;
  /** Keys of `jobStates`. Every set unless given. */
  readonly states?: readonly string[];
  readonly ids?: readonly string[];
  /** Regexes, which ignore case. `match` is tried on the id, class, error and arguments. */
  readonly name?: string;
  readonly error?: string;
  readonly args?: string;
  readonly match?: string;
  /** The jobs of any of these groups. */
  readonly groups?: readonly { has(job: Pick<StoredJob, 'name' | 'error'>): boolean }[];
  /** At most this many in all, and this many of each queue. */
  readonly limit?: number;
  readonly limitPerQueue?: number;
};

type Field = NonNullable<JobRead['hint']>['fields'][number];

/** The sets to read, in the order in which jobs move, so that one that moves on is met again. */
export function setsOf({ states }: JobQuery): AnyJobSet[] {
  const unknown = states?.find((state) => !Object.hasOwn(jobStates, state));
  if (unknown !== undefined) throw new UsageError(`"${cleanName(unknown)}" is not a state of a job`);
  return allJobSets.filter((set) => states?.some((state) => jobStates[state] === set) ?? true);
}

/** The longest run of plain characters that every match holds. Empty where that is not easy to tell. */
export function requiredText(source: string): string {
  if (/[|([]|\\[cxu\d]/.test(source)) return '';
  const runs = source.replace(/(?:\\.|.)(?:[?*]|\{[^}]*\})|\\./gs, ' ').match(/[\w@-]+/g) ?? [];
  // A serialised PHP object is shown with these words, and is not stored with them.
  const stored = runs.filter(
    (run) => !/^(?:true|false|null)/i.test(run) && !'true false null'.includes(run.toLowerCase()),
  );
  return stored.reduce((longest, run) => (run.length > longest.length ? run : longest), '');
}

/** Among many random ids, some hold any short number by chance. A search for an order number must not choose those. */
function isChanceMatch({ source }: Pattern, id: string): boolean {
  return /^\d{1,7}$/.test(source) && /^(?=.*[a-f])(?:[\da-f]{16,}|[\da-f]{8}-[\da-f-]{27})$/i.test(id);
}

/** A query's conditions on a single job. Throws a PatternError for a bad regex, and for one that runs away. */
export class JobFilter {
  /** Lets a system pass over jobs without parsing them. */
  readonly hint: JobRead['hint'];
  readonly searchesArguments: boolean;
  readonly keepsAll: boolean;
  readonly #conditions: readonly { readonly pattern: Pattern; readonly fields: readonly Field[] }[];
  readonly #ids: ReadonlySet<string> | null;

  constructor(private readonly query: JobQuery) {
    const { name, error, args, match, ids, groups, states = [] } = query;
    const given: [string | undefined, Field[]][] = [
      [name, ['name']],
      [error, ['error']],
      [args, ['arguments']],
      [match, ['id', 'name', 'error', 'arguments']],
    ];
    this.#conditions = given.flatMap(([source, fields]) => (source ? [{ pattern: new Pattern(source), fields }] : []));
    this.#ids = ids ? new Set(ids) : null;
    this.searchesArguments = Boolean(args || match);
    this.keepsAll =
      this.#conditions.length === 0 && !ids && !groups && states.every((state) => jobStates[state] === state);
    const [best] = this.#conditions
      .map(({ pattern, fields }) => ({ text: requiredText(pattern.source), fields }))
      .sort((a, b) => b.text.length - a.text.length);
    if (ids && ids.length <= 100 && ids.every((id) => /^[\w-]+$/.test(id))) {
      this.hint = { regex: new RegExp(unique(ids).join('|')), fields: ['id'] };
    } else if (best?.text) this.hint = { regex: new RegExp(best.text, 'i'), fields: best.fields };
  }

  apply(set: AnyJobSet, jobs: readonly StoredJob[]): readonly StoredJob[] {
    if (this.keepsAll) return jobs;
    const { states, groups } = this.query;
    const chosen = jobs.filter(
      (job) =>
        (this.#ids?.has(job.id) ?? true) &&
        (states?.some((state) => state === set || state === job.state) ?? true) &&
        (groups?.some((group) => group.has(job)) ?? true),
    );
    if (this.#conditions.length === 0) return chosen;
    return guardedFilter(chosen, (job) =>
      this.#conditions.every(({ pattern, fields }) =>
        fields.some(
          (field) =>
            job[field] !== null && pattern.test(job[field]) && !(field === 'id' && isChanceMatch(pattern, job.id)),
        ),
      ),
    );
  }
}
