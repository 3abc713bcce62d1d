import { inBatches } from '../../../collections.ts';
import type { Matchers } from '../output-matchers.ts';
import type { RemoteClock } from '../remote-clock.ts';
import { StreamCounts } from '../stream-counts.ts';
import { waitAtMost } from '../wait-at-most.ts';
import type { StampedLine } from './output-cursor.ts';
import { OutputFollower } from './output-follower.ts';
import type { Container, Runtime } from './runtime.ts';

/** Enough to show that the patterns fit, and a job in hand. */
const pastLines = 50;
const readsAtOnce = 32;
const firstWaitMs = 2000;
const firstCountMs = 2500;
const endsKept = 500;

function textsOf(lines: readonly StampedLine[]): string[] {
  return lines.flatMap(({ text }) => text || []);
}

/** Counts jobs in the output of those containers that a pattern applies to. */
export class ContainerCounts extends StreamCounts {
  /** Why some output cannot be read. */
  unreadable: string | null = null;
  readonly #follower: OutputFollower;
  /** The runs whose last line has been counted. */
  #ended: readonly string[] = [];
  #past: Promise<void> | undefined;
  #hasPast = false;
  #pendingUntil = 0;

  constructor(
    private readonly runtime: Runtime,
    matchers: Matchers,
    private readonly clock: RemoteClock,
  ) {
    super(matchers);
    this.#follower = new OutputFollower(runtime, {
      onLines: (container, lines) => this.add(container, textsOf(lines)),
      onEnd: ({ id }) => {
        this.#ended = [...this.#ended.slice(-endsKept), id];
      },
      onProblem: (text) => {
        this.unreadable = text;
      },
    });
  }

  /** The output was slow to come, and has not been counted for long enough to give rates. */
  get isPending(): boolean {
    return performance.now() < this.#pendingUntil;
  }

  hasReadAll(id: string): boolean {
    return this.#ended.includes(id);
  }

  /** Call it after each refresh. */
  async follow(): Promise<void> {
    const counted = this.runtime.containers.filter((container) => this.isCounted(container));
    if (!this.#past) {
      this.#past = this.#readPast(counted);
      await waitAtMost(firstWaitMs, this.#past);
    } else if (!this.#hasPast) await Promise.race([this.#past, null]);
    if (!this.#hasPast) {
      this.#pendingUntil = Number.POSITIVE_INFINITY;
      return;
    }
    this.#pendingUntil = Math.min(this.#pendingUntil, performance.now() + firstCountMs);
    this.#follower.update(counted);
    const readable = counted.filter((container) => !this.#follower.hasProblem(container));
    if (readable.length === counted.length) this.unreadable = null;
    const running = readable.filter(({ isRunning }) => isRunning);
    for (const container of running) if (!this.#follower.isFollowing(container)) this.markGap(container);
    this.update(running);
  }

  close(): void {
    this.#follower.close();
  }

  async #readPast(containers: readonly Container[]): Promise<void> {
    const read = async (container: Container): Promise<void> => {
      const lines = await this.#follower.readLast(container, pastLines);
      const since = container.startedAt ?? 0;
      this.addPast(container, textsOf(lines.filter(({ time }) => this.clock.toLocal(time) >= since)));
    };
    const started = containers.filter(({ startedAt }) => startedAt !== null);
    for (const batch of inBatches(started, readsAtOnce)) await Promise.all(batch.map(read));
    this.#hasPast = true;
  }
}
