import { describeError, exitCodes, HivetopError } from '../../errors.ts';
import type { Proposal } from '../../operations/proposal.ts';
import type { Change, Outcome } from '../changes.ts';
import type { Controller } from '../controller.ts';
import { paragraph } from '../details/layout.ts';
import type { Handlers } from '../keys.ts';
import type { Content } from '../panes/pane.ts';
import { Scroller } from '../panes/scroller.ts';
import { type Line, type Size, styled } from '../text/line.ts';

/** A confirmed scale, queue action or worker action, until its effect has been seen. */
export class ApplyProgress implements Change {
  readonly done: Promise<Outcome>;
  readonly #scroller = new Scroller();
  readonly #cancel = new AbortController();
  #state: 'running' | 'done' | 'failed' = 'running';
  #text = 'Waiting to see the effect…';

  constructor(
    private readonly ui: Controller,
    private readonly proposal: Proposal,
  ) {
    this.done = this.#apply();
  }

  headline(): Line {
    return [styled('accent', `${this.proposal.title}: ${this.#text}`)];
  }

  abandon(): void {
    this.#cancel.abort();
  }

  draw({ width, height }: Size): Content {
    const style = ({ running: 'accent', done: 'good', failed: 'bad' } as const)[this.#state];
    return {
      title: [styled('title', this.proposal.title)],
      corner: [styled(style, this.#state.toUpperCase())],
      lines: this.#scroller.window(paragraph(this.#text, width, style), height),
      status: this.#scroller.status,
    };
  }

  handlers(): Handlers {
    const run = (): void => this.ui.closeDialog();
    const isRunning = this.#state === 'running';
    return {
      ...this.#scroller.handlers(),
      cancel: { hint: isRunning ? 'hide' : 'close', run },
      open: !isRunning && { hint: '', run },
    };
  }

  async #apply(): Promise<Outcome> {
    let exitCode: number = exitCodes.done;
    try {
      const results = await this.proposal.apply((note) => {
        this.#text = note;
        this.ui.redrawSoon();
      }, this.#cancel.signal);
      [this.#state, this.#text] = ['done', results.join('\n')];
    } catch (error) {
      [this.#state, this.#text] = ['failed', describeError(error)];
      exitCode = error instanceof HivetopError ? error.exitCode : exitCodes.failed;
    }
    return { exitCode, lines: [`${this.proposal.title}: ${this.#state}. ${this.#text.replaceAll('\n', ' ')}`] };
  }
}
