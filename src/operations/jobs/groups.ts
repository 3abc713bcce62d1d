import { compareText, getOrAdd } from '../../collections.ts';
import { maskSecrets } from '../../text/mask-values.ts';
import { type Template, Templates } from '../../text/templates/templates.ts';
import type { FoundJob } from './found-job.ts';

const sampledIds = 3;
/** Past this many, further classes are counted together, so that names with ids in them cannot fill the memory. */
const mostClasses = 5000;
const otherClasses = '(other classes)';

/** The jobs of one class, or the failures of one class with one kind of error. */
export type JobGroup = {
  readonly key: string;
  readonly name: string;
  /** The first line of one of the errors, and what they all have in common: "timeout after <*> ms". */
  readonly error: string | null;
  readonly template: string | null;
  /** Of the first of its jobs that was read. */
  readonly arguments: string | null;
  readonly count: number;
  readonly firstAt: number | null;
  readonly latestAt: number | null;
  readonly queues: readonly string[];
  /** A few of its jobs. */
  readonly ids: readonly string[];
  /** For `JobQuery.groups`. A group of rare errors or of further classes has no job that can be chosen so. */
  has(job: { readonly name: string; readonly error: string | null }): boolean;
};

type Counts = {
  readonly error: string | null;
  readonly arguments: string | null;
  count: number;
  firstAt: number | null;
  latestAt: number | null;
  readonly queues: Set<string>;
  readonly ids: string[];
};

function addTime(counts: Counts, time: number | null): void {
  if (time === null) return;
  counts.firstAt = Math.min(counts.firstAt ?? time, time);
  counts.latestAt = Math.max(counts.latestAt ?? time, time);
}

/** Groups the jobs of a search as they come, and keeps none of them. */
export class JobGroups {
  /** By template, then by class. Jobs that have not failed are under null. */
  readonly #counts = new Map<Template | null, Map<string, Counts>>();
  /** A waiting job may still carry its last error, which counts only among failures. */
  #hasFailures = false;
  readonly #classes = new Set<string>();
  readonly #templates = new Templates((from, into) => this.#merge(from, into));

  add(jobs: readonly FoundJob[]): void {
    for (const job of jobs) {
      this.#hasFailures ||= job.set === 'failed';
      const error = job.set === 'failed' ? job.error : null;
      const template = error === null ? null : this.#templates.add(maskSecrets(error, 'prose')).current;
      if (this.#classes.size < mostClasses) this.#classes.add(job.name);
      const byName = getOrAdd(this.#counts, template, () => new Map<string, Counts>());
      const counts = getOrAdd(byName, this.#classes.has(job.name) ? job.name : otherClasses, (): Counts => {
        const line = error?.split('\n', 1)[0] ?? null;
        return {
          error: line,
          arguments: job.arguments,
          count: 0,
          firstAt: null,
          latestAt: null,
          queues: new Set(),
          ids: [],
        };
      });
      counts.count++;
      counts.queues.add(job.queue);
      if (counts.ids.length < sampledIds) counts.ids.push(job.id);
      addTime(counts, job.time);
    }
  }

  /** Largest first. It can be asked for while the search goes on. */
  list(): JobGroup[] {
    const templates = this.#templates;
    templates.merge();
    const groups = [...this.#counts].flatMap(([template, byName]) =>
      [...byName].map(([name, { queues, ids, ...counts }]): JobGroup => {
        const hasError = (error: string | null): boolean =>
          template
            ? error !== null && templates.find(maskSecrets(error, 'prose'))?.current === template.current
            : error === null || !this.#hasFailures;
        return {
          ...counts,
          key: `${name}\n${template?.text ?? ''}`,
          name,
          template: template?.text ?? null,
          queues: [...queues],
          ids: [...ids],
          has: (job) => job.name === name && hasError(job.error),
        };
      }),
    );
    return groups.sort((a, b) => b.count - a.count || compareText(a.key, b.key));
  }

  #merge(from: Template, into: Template): void {
    const target = getOrAdd(this.#counts, into, () => new Map<string, Counts>());
    for (const [name, counts] of this.#counts.get(from) ?? []) {
      const sum = getOrAdd(target, name, () => counts);
      if (sum === counts) continue;
      sum.count += counts.count;
      for (const queue of counts.queues) sum.queues.add(queue);
      sum.ids.push(...counts.ids.slice(0, sampledIds - sum.ids.length));
      addTime(sum, counts.firstAt);
      addTime(sum, counts.latestAt);
    }
    this.#counts.delete(from);
  }
}
