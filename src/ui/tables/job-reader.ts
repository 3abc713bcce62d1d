import { describeError } from '../../errors.ts';
import type { QueueRow } from '../../fleet/snapshot.ts';
import type { JobPage, JobSet } from '../../model/job-controls.ts';
import { listJobs } from '../../operations/queues.ts';
import type { Screen, ViewInput } from '../view.ts';

const readJobs = 1000;
/** Reading a thousand jobs is work for the server, so a list that keeps changing is read no more often than this. */
const shortestGapMs = 5000;

/** One set of a queue's jobs, read while it is on the screen and again when it has changed. */
export class JobReader {
  page: JobPage | null = null;
  problem: string | null = null;
  #isReading = false;
  #last: { readonly at: number; readonly count: number | null; readonly changes: number } | undefined;

  constructor(
    private readonly screen: Screen,
    public queue: QueueRow,
    readonly set: JobSet,
  ) {}

  /** Starts a read if one is due. */
  update({ fleet, changesEnded }: ViewInput): void {
    const queue = fleet.snapshot.queues.find(({ id }) => id === this.queue.id) ?? this.queue;
    this.queue = queue;
    const last = this.#last;
    const now = { at: fleet.now, count: queue[this.set], changes: changesEnded };
    if (this.#isReading) return;
    if (last?.changes === now.changes) {
      // Jobs may come and go while their number stays the same.
      const gapMs =
        this.set === 'failed' && now.count === last.count && !this.problem ? 6 * shortestGapMs : shortestGapMs;
      if (now.at - last.at < gapMs) return;
    }
    this.#last = now;
    void this.#read(queue);
  }

  async #read(queue: QueueRow): Promise<void> {
    this.#isReading = true;
    try {
      this.page = await listJobs(this.screen.session, queue, this.set, readJobs);
      this.problem = null;
    } catch (error) {
      this.problem = describeError(error);
    }
    this.#isReading = false;
    this.screen.refresh();
  }
}
