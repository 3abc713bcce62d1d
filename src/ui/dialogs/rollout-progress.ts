import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { fleetFigures } from '../../fleet/aggregate.ts';
import { formatMetric } from '../../fleet/figures.ts';
import type { ServiceRow } from '../../fleet/snapshot.ts';
import type { StuckChoice } from '../../operations/restart/drain.ts';
import type { Rollout } from '../../operations/restart/rollout.ts';
import type { Phase, StepProgress } from '../../operations/restart/step.ts';
import type { RolloutSummary } from '../../operations/restart/summary.ts';
import { formatCount, formatDuration } from '../../text/format.ts';
import { muted, type Style, strong, styled } from '../../text/styled.ts';
import type { Handlers } from '../keys.ts';
import { Scroller } from '../scroller.ts';
import { paragraph } from '../text/blocks.ts';
import { progressBar } from '../text/graph.ts';
import { type Line, lineWidth, pad, type Size, spread, wrap } from '../text/line.ts';
import type { Change, Content, Outcome, Screen, ViewInput } from '../view.ts';
import { Buttons } from './buttons.ts';

const phaseStyles: Readonly<Record<Phase, Style>> = {
  waiting: 'muted',
  draining: 'title',
  starting: 'title',
  settling: 'title',
  stuck: 'alarm',
  done: 'good',
  skipped: 'warning',
  failed: 'alarm',
};

const mostStepsShown = 10;

const isUnderWay = (step: StepProgress): boolean => step.phase !== 'waiting' && step.endedAt === null;

/** A rolling restart: its steps, the question at a stuck worker, and its summary. */
export class RolloutProgress implements Change {
  readonly done: Promise<Outcome>;
  readonly restarts: readonly string[];
  readonly #scroller = new Scroller<StepProgress>();
  #fleet: ViewSnapshot | undefined;
  #lines: Line[] = [];
  #summary: RolloutSummary | null = null;
  #question: { readonly step: StepProgress; readonly buttons: Buttons<StuckChoice> } | null = null;
  /** The list scrolls to the current step when that changes. In between, the user may scroll it. */
  #place = '';

  constructor(
    private readonly screen: Screen,
    private readonly rollout: Rollout,
  ) {
    this.restarts = rollout.plan.services.map(({ service }) => service.name);
    rollout.subscribe(() => this.#onProgress());
    this.done = rollout.done.then((summary) => {
      this.#summary = summary;
      return summary;
    });
  }

  stop(): void {
    this.rollout.stop();
  }

  headline(): Line {
    const { steps, state } = this.rollout.progress;
    const step = steps.find(isUnderWay);
    const doing = `${step ? `, ${step.worker} ${step.phase}` : ''}${state === 'running' ? '' : ` (${state})`}`;
    return [
      styled(this.#question ? 'alarm' : 'accent', `${this.rollout.plan.title}: ${this.#count(steps)} done${doing}`),
    ];
  }

  update({ fleet }: ViewInput): void {
    this.#fleet = fleet;
  }

  fit({ width, height }: Size): void {
    const { steps, startedAt } = this.rollout.progress;
    const summary = this.#summary;
    const finished = steps.filter((step) => step.endedAt !== null).length;
    const bar = [
      ...progressBar(finished / steps.length, Math.min(40, Math.floor(width / 2))),
      strong(`  ${this.#count(steps)}`),
    ];
    const head = summary ? [] : [[...bar, muted(`   ${formatDuration(Date.now() - startedAt)}`)]];
    const spare = height - head.length;
    // In a small window a question or the summary comes first, then the current step, then the figures.
    const foot = summary || this.#question ? this.#verdict(width, height) : spare >= 7 ? this.#figures() : [];
    const gap = foot.length > 0 && spare > foot.length + 1 ? [[]] : [];
    const room = Math.min(mostStepsShown, spare - foot.length - gap.length);
    const current = Math.max(
      0,
      steps.findLastIndex((step) => step.phase !== 'waiting'),
    );
    const place = `${current} ${room}`;
    this.#scroller.fit(steps, room, place === this.#place ? undefined : current);
    this.#place = place;
    this.#lines = [...head, ...this.#stepLines(this.#scroller.visible, width), ...gap, ...foot].slice(-height);
  }

  draw(): Content {
    const { state } = this.rollout.progress;
    const summary = this.#summary;
    const outcomeStyle = summary?.outcome === 'done' ? 'good' : 'alarm';
    return {
      title: [styled('title', this.rollout.plan.title)],
      corner: [
        styled(
          summary ? outcomeStyle : state === 'running' ? 'accent' : 'warning',
          (summary?.outcome ?? state).toUpperCase(),
        ),
      ],
      lines: this.#lines,
      status: this.#scroller.status,
    };
  }

  handlers(): Handlers {
    const { rollout, screen } = this;
    const { state } = rollout.progress;
    const question = this.#question;
    const close = (): void => screen.showDialog(null);
    if (this.#summary)
      return { ...this.#scroller.handlers(), cancel: { hint: 'close', run: close }, open: { hint: '', run: close } };
    return {
      ...this.#scroller.handlers(),
      ...question?.buttons.handlers((choice) => rollout.choose(question.step.id, choice)),
      holdRollout: state !== 'stopping' && {
        hint: state === 'paused' ? 'resume' : 'pause',
        run: () => rollout.togglePause(),
      },
      stop: state !== 'stopping' && (() => rollout.stop()),
      cancel: { hint: 'hide', run: close },
    };
  }

  #onProgress(): void {
    const step = this.rollout.progress.steps.find(({ phase }) => phase === 'stuck');
    if (!step) this.#question = null;
    else if (step.id !== this.#question?.step.id) {
      this.#question = { step, buttons: new Buttons(step.choices) };
      this.screen.offerDialog(this);
    }
    this.screen.refreshSoon();
  }

  #count(steps: readonly StepProgress[]): string {
    return `${formatCount(steps.filter(({ phase }) => phase === 'done').length)} of ${formatCount(steps.length)}`;
  }

  #stepLines(steps: readonly StepProgress[], width: number): Line[] {
    const labels = steps.map(
      ({ service }): Line => (this.restarts.length > 1 ? [`${this.#fleet?.serviceLabel(service)}  `] : ['']),
    );
    const labelWidth = Math.max(0, ...labels.map(lineWidth));
    const names = steps.map(
      ({ worker, replacement }): Line => [
        worker,
        replacement === null ? '' : ` → ${replacement.replace(worker.slice(0, worker.lastIndexOf(':') + 1), '')}`,
      ],
    );
    // There is room for the replacement's pid from the start, so the notes do not move.
    const nameWidth = Math.max(0, ...names.map((name) => lineWidth(name.slice(0, 1)))) + 12;
    return steps.map((step, at) => {
      const { phase, note, startedAt, endedAt } = step;
      const word = styled(
        phaseStyles[phase],
        (phase === 'done' || phase === 'waiting' ? phase : phase.toUpperCase()).padEnd(10),
      );
      const took = startedAt === null ? [] : [muted(formatDuration((endedAt ?? Date.now()) - startedAt))];
      return spread(
        [word, ...pad(labels[at] ?? [], labelWidth), ...pad(names[at] ?? [], nameWidth), note],
        took,
        width,
      );
    });
  }

  #verdict(width: number, height: number): Line[] {
    const summary = this.#summary;
    if (summary)
      return paragraph(summary.lines.join('\n'), width, summary.outcome === 'done' ? 'good' : 'bad').slice(0, height);
    if (!this.#question) return [];
    const { step, buttons } = this.#question;
    return [...wrap([styled('alarm', `${step.worker} is stuck: ${step.note}`)], width, 3), buttons.line()];
  }

  #figures(): Line[] {
    const before = this.rollout.plan.services.map(({ service }) => service);
    const services = this.screen.session.fleet.whole().services.filter(({ name }) => this.restarts.includes(name));
    const [was, is] = [fleetFigures(before, []), fleetFigures(services, [])];
    const serving = (rows: readonly ServiceRow[]): string =>
      formatCount(rows.flatMap(({ workers }) => workers).filter((row) => row.state === 'running' && !row.stale).length);
    const figure = (label: string, name: 'errorsPerSec' | 'loadPercent'): Line => [
      muted(`   ${label} `),
      formatMetric(name, is.metrics, is.bounds),
      muted(` (${formatMetric(name, was.metrics, was.bounds)} before)`),
    ];
    return [
      [
        muted('Serving '),
        serving(services),
        muted(` (${serving(before)} before)`),
        ...figure('errors/s', 'errorsPerSec'),
        ...figure('load', 'loadPercent'),
      ],
      [
        muted(
          this.rollout.progress.state === 'stopping'
            ? 'No further worker is restarted.'
            : 'Quitting now stops the restart after the worker in hand.',
        ),
      ],
    ];
  }
}
