import { groupBy } from '../../collections.ts';
import type { WholeFleet } from '../../fleet/fleet.ts';
import type { ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';
import { formatPercent } from '../../text/format.ts';
import { isManager, workersInside } from '../nesting.ts';
import { baselineFor, ErrorCheck } from './error-check.ts';
import type { PlannedStep } from './types.ts';
import { type Before, WorkCheck } from './work-check.ts';

/** A service whose work a step disturbs, and the step's old worker in it. */
type Subject = {
  readonly preview: Before;
  baseline: number | null;
  checks?: { readonly work: WorkCheck; readonly errors: ErrorCheck };
};

function serviceOf({ services }: WholeFleet, row: WorkerRow): ServiceRow | undefined {
  return services.find(({ name }) => name === row.service);
}

/** What is seen of a replacement's jobs: in its own service, and in each service whose workers run inside it. */
export class Evidence {
  readonly #subjects: readonly Subject[];

  /** `service` is as the preview saw it. */
  constructor(
    private readonly planned: PlannedStep,
    service: ServiceRow,
    fleet: WholeFleet,
  ) {
    const inner = [...groupBy(planned.inside, (row) => row.service).values()].flatMap(([row]) => {
      const own = row && row.service !== service.name && serviceOf(fleet, row);
      return own ? [{ row, service: own }] : [];
    });
    const previews = isManager(planned.row) && inner.length > 0 ? inner : [{ row: planned.row, service }, ...inner];
    this.#subjects = previews.map((preview) => ({ preview, baseline: baselineFor(fleet, preview.row) }));
  }

  /** The services whose jobs tell of the step, as the preview saw them. */
  get services(): ServiceRow[] {
    return this.#subjects.map(({ preview }) => preview.service);
  }

  get work(): WorkCheck[] {
    return this.#subjects.flatMap(({ checks }) => checks?.work ?? []);
  }

  get errors(): ErrorCheck[] {
    return this.#subjects.flatMap(({ checks }) => checks?.errors ?? []);
  }

  /** Notes how things stand before anything is touched. `old` is the old worker's row, while it has a process. */
  begin(fleet: WholeFleet, old: WorkerRow | undefined): void {
    const startsFirst = this.planned.method.steps.order === 'start-first';
    for (const subject of this.#subjects) {
      const [row, service] = [this.#rowIn(fleet, subject, old), serviceOf(fleet, subject.preview.row)];
      const present = row && service ? [{ row, service }] : [];
      const work = new WorkCheck([subject.preview, ...present], startsFirst);
      subject.checks = { work, errors: new ErrorCheck(() => subject.baseline ?? 0) };
    }
  }

  /** Where rates come slowly, they may be known only once the old worker has drained. */
  completeBaselines(fleet: WholeFleet): void {
    for (const subject of this.#subjects) subject.baseline ??= baselineFor(fleet, subject.preview.row);
  }

  observeWork(fleet: WholeFleet, replacement: WorkerRow | undefined): void {
    for (const subject of this.#subjects) {
      const service = serviceOf(fleet, subject.preview.row);
      if (service) subject.checks?.work.observe(service, this.#rowIn(fleet, subject, replacement));
    }
  }

  observeErrors(fleet: WholeFleet, replacement: WorkerRow): void {
    for (const subject of this.#subjects) {
      const row = this.#rowIn(fleet, subject, replacement);
      if (row) subject.checks?.errors.observe(fleet, row);
    }
  }

  /** What may be said of it. Errors from `errorPercent` on are named. */
  describe(errorPercent: number): string {
    const { work, errors } = this;
    const percent = 100 * Math.max(...errors.map(({ ratio }) => ratio ?? 0));
    if (percent >= errorPercent) return `replaced; still failing ${formatPercent(percent)}`;
    if (!work.some(({ hasWorked }) => hasWorked))
      return work.every(({ seesOwnJobs }) => seesOwnJobs)
        ? 'running; no jobs seen'
        : 'running; whether it does jobs cannot be seen';
    if (!errors.some(({ areKnown }) => areKnown)) return 'working; its errors cannot be seen';
    return errors.some(({ mayMissSome }) => mayMissSome) ? 'working; only some of its errors can be seen' : 'healthy';
  }

  #rowIn(fleet: WholeFleet, { preview }: Subject, outer: WorkerRow | undefined): WorkerRow | undefined {
    if (!outer || preview.row === this.planned.row) return outer;
    return workersInside(fleet, outer).find((row) => row.service === preview.row.service);
  }
}
