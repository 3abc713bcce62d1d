import type { PastSample } from '../../model/past.ts';
import type { RemoteClock } from './remote-clock.ts';

export type PastFigures = Omit<PastSample, 'from' | 'to'>;

/** A span of a server's clock, cut at the multiples of `stepMs`. The first and the last step may be shorter. */
export class Steps {
  readonly count: number;
  readonly #first: number;

  constructor(
    readonly from: number,
    readonly to: number,
    private readonly stepMs: number,
  ) {
    this.#first = Math.floor(from / stepMs);
    this.count = Math.max(0, Math.ceil(to / stepMs) - this.#first);
  }

  indexOf(time: number): number {
    return Math.floor(time / this.stepMs) - this.#first;
  }

  span(index: number): { from: number; to: number } {
    const start = (this.#first + index) * this.stepMs;
    return { from: Math.max(this.from, start), to: Math.min(this.to, start + this.stepMs) };
  }

  /** How many of these times fall in each step. */
  tally(times: Iterable<number>): number[] {
    const counts = new Array<number>(this.count).fill(0);
    for (const time of times) if (time >= this.from && time < this.to) (counts[this.indexOf(time)] as number)++;
    return counts;
  }

  /** One sample for each run of steps with the same figures, on our clock. Null leaves a gap. */
  samples(
    clock: Pick<RemoteClock, 'toLocal'>,
    figuresOf: (index: number, seconds: number) => PastFigures | null,
  ): PastSample[] {
    const samples: (PastFigures & { from: number; to: number })[] = [];
    let last = '';
    for (let index = 0; index < this.count; index++) {
      const { from, to } = this.span(index);
      const figures = figuresOf(index, (to - from) / 1000);
      const [run, text] = [samples.at(-1), JSON.stringify(figures)];
      if (figures && run && text === last) run.to = clock.toLocal(to);
      else if (figures) samples.push({ from: clock.toLocal(from), to: clock.toLocal(to), ...figures });
      last = text;
    }
    return samples;
  }
}
