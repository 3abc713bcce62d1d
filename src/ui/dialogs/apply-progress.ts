import { describeError, exitCodes, HivetopError } from '../../errors.ts';
import type { Proposal } from '../../operations/proposal.ts';
import { styled } from '../../text/styled.ts';
import type { Handlers } from '../keys.ts';
import { Scroller } from '../scroller.ts';
import { paragraph } from '../text/blocks.ts';
import type { Line, Size } from '../text/line.ts';
import type { Change, Content, Outcome, Screen } from '../view.ts';

const styles = { running: 'accent', done: 'good', stopped: 'warning', failed: 'bad' } as const;

/** A confirmed scale, queue action or worker action, until its effect has been seen. */
export class ApplyProgress implements Change {
  readonly done: Promise<Outcome>;
  readonly #scroller = new Scroller();
  readonly #cancel = new AbortController();
  #state: keyof typeof styles = 'running';
  #text = 'Waiting to see the effect…';

  constructor(
    private readonly screen: Screen,
    private readonly proposal: Proposal,
    private readonly options: { readonly canStop?: boolean; readonly undo?: () => void } = {},
  ) {
    this.done = this.#apply();
  }

  headline(): Line {
    return [styled('accent', `${this.proposal.title}: ${this.#text}`)];
  }

  get undo(): (() => void) | undefined {
    return this.#state === 'running' ? undefined : this.options.undo;
  }

  stop(): void {
    if (this.options.canStop) this.#cancel.abort();
  }

  abandon(): void {
    this.#cancel.abort();
  }

  fit({ width, height }: Size): void {
    this.#scroller.fit(paragraph(this.#text, width, styles[this.#state]), height);
  }

  draw(): Content {
    return {
      title: [styled('title', this.proposal.title)],
      corner: [styled(styles[this.#state], this.#state.toUpperCase())],
      lines: this.#scroller.visible,
      status: this.#scroller.status,
    };
  }

  handlers(): Handlers {
    const run = (): void => this.screen.showDialog(null);
    const isRunning = this.#state === 'running';
    return {
      ...this.#scroller.handlers(),
      cancel: { hint: isRunning ? 'hide' : 'close', run },
      stop: isRunning && this.options.canStop && { hint: 'stop', run: () => this.stop() },
      undo: this.undo,
      open: !isRunning && { hint: '', run },
    };
  }

  async #apply(): Promise<Outcome> {
    let exitCode: number = exitCodes.done;
    try {
      const results = await this.proposal.apply((note) => {
        this.#text = note;
        this.screen.refreshSoon();
      }, this.#cancel.signal);
      [this.#state, this.#text] = ['done', results.join('\n')];
    } catch (error) {
      [this.#state, this.#text] = [this.#cancel.signal.aborted ? 'stopped' : 'failed', describeError(error)];
      exitCode = error instanceof HivetopError ? error.exitCode : exitCodes.failed;
    }
    return { exitCode, lines: [`${this.proposal.title}: ${this.#state}. ${this.#text.replaceAll('\n', ' ')}`] };
  }
}
