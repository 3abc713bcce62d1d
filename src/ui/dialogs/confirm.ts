import { describeError, HivetopError } from '../../errors.ts';
import type { Preview } from '../../operations/gate.ts';
import { muted, strong, styled } from '../../text/styled.ts';
import type { Handlers } from '../keys.ts';
import { Scroller } from '../scroller.ts';
import { type Entry, entries, paragraph } from '../text/blocks.ts';
import { Field } from '../text/field.ts';
import { hang, type Line, lineWidth, type Size } from '../text/line.ts';
import type { Change, Content, Dialog, Screen } from '../view.ts';
import { Buttons } from './buttons.ts';

type Toggles = Readonly<Record<'assumeDrains' | 'allowDowntime' | 'skipSingletons', boolean>>;

export type Request<Plan extends Preview> = {
  plan(toggles: Toggles): Plan | Promise<Plan>;
  /** Null when the fleet has changed so that the preview no longer holds. */
  start(plan: Plan): Change | null;
  hasSingletons?(plan: Plan): boolean;
  /** Changes the number that the plan is about. */
  readonly step?: (by: number) => void;
};

/** The preview that every write goes through. */
export class Confirm<Plan extends Preview> implements Dialog {
  /** On a protected context the subject's name has to be typed. */
  readonly field: Field | undefined;
  readonly #scroller = new Scroller();
  /** The toggles and the answer, which stay in view as the rest scrolls. */
  #foot: Line[] = [];
  #buttons = new Buttons(['No', 'Yes']);
  #toggles: Toggles = { assumeDrains: false, allowDowntime: false, skipSingletons: false };
  #plan: Plan | null = null;
  #problem: string | null = null;
  #notice: string | null = null;
  /** Identifies the plan being worked out, so that an older one that arrives late is ignored. */
  #pending: object | null = null;

  constructor(
    private readonly screen: Screen,
    private readonly request: Request<Plan>,
  ) {
    this.field = screen.session.settings.protected ? new Field() : undefined;
    void this.#replan();
  }

  fit({ width, height }: Size): void {
    const foot = [...this.#toggleLines(width), ...this.#answerLines(width)].slice(-Math.max(1, height - 1));
    this.#foot = foot.length > 0 && height > foot.length + 3 ? [[], ...foot] : foot;
    this.#scroller.fit(this.#body(width), height - this.#foot.length);
  }

  draw(): Content {
    const plan = this.#plan;
    return {
      title: [styled('title', plan ? `${plan.title}?` : this.#problem ? 'Cannot do that' : 'Preview')],
      corner: [styled('warning', 'PREVIEW'), muted(': nothing is changed yet')],
      lines: [...this.#scroller.visible, ...this.#foot],
      status: this.#scroller.status,
    };
  }

  handlers(): Handlers {
    const { step } = this.request;
    const close = (): void => this.screen.showDialog(null);
    const toggle = (name: keyof Toggles): (() => void) | false =>
      this.#offers(name) &&
      (() => {
        this.#toggles = { ...this.#toggles, [name]: !this.#toggles[name] };
        void this.#replan();
      });
    const stepBy = (by: number) => (): void => {
      step?.(by);
      void this.#replan();
    };
    const answers: Handlers = this.field
      ? { choose: { hint: 'confirm', run: () => this.#confirmByName() } }
      : {
          ...this.#buttons.handlers((label) => (label === 'Yes' ? this.#start() : close())),
          confirm: { hint: 'yes', run: () => this.#start() },
        };
    return {
      ...this.#scroller.handlers(),
      ...(this.#isReady() && answers),
      ...(step &&
        !this.field && { scaleUp: { hint: 'more', run: stepBy(1) }, scaleDown: { hint: 'fewer', run: stepBy(-1) } }),
      // The name being typed may hold a "-".
      ...(step && this.field && { up: { hint: 'more', run: stepBy(1) }, down: { hint: 'fewer', run: stepBy(-1) } }),
      assumeDrains: toggle('assumeDrains'),
      allowDowntime: toggle('allowDowntime'),
      skipSingletons: toggle('skipSingletons'),
      cancel: close,
    };
  }

  #isReady(): boolean {
    return this.#pending === null && this.#plan?.refusal === null;
  }

  #offers(name: keyof Toggles): boolean {
    const plan = this.#plan;
    if (this.#toggles[name]) return true;
    if (!plan) return false;
    if (name === 'assumeDrains') return Boolean(plan.drainQuestion);
    return name === 'allowDowntime' ? plan.causesDowntime : Boolean(this.request.hasSingletons?.(plan));
  }

  async #replan(): Promise<void> {
    const request = {};
    this.#pending = request;
    let [plan, problem]: [Plan | null, string | null] = [null, null];
    try {
      plan = await this.request.plan(this.#toggles);
    } catch (error) {
      problem = describeError(error);
    }
    if (request !== this.#pending) return;
    [this.#plan, this.#problem, this.#pending] = [plan, problem, null];
    this.#buttons = new Buttons(['No', 'Yes']);
    this.screen.refresh();
  }

  #confirmByName(): void {
    if (this.field?.text.trim() === this.#plan?.subject) this.#start();
    else this.#notice = 'That is not the name. Nothing was changed.';
  }

  #start(): void {
    try {
      const change = this.#plan && this.request.start(this.#plan);
      if (change) {
        this.screen.begin(change);
        return;
      }
      this.#notice = 'The workers have changed since the preview. This is the new one.';
      void this.#replan();
    } catch (error) {
      if (!(error instanceof HivetopError)) throw error;
      [this.#plan, this.#problem] = [null, error.message];
    }
  }

  /** What stands against it comes first, so that a small window does not hide it. */
  #body(width: number): Line[] {
    const plan = this.#plan;
    if (!plan) return paragraph(this.#problem ?? 'Working it out…', width, this.#problem ? 'bad' : 'muted');
    // An open question is asked below, in place of the refusal that names a flag.
    const refusal = plan.drainQuestion && !this.#toggles.assumeDrains ? null : plan.refusal;
    const lines: Entry[] = [
      ['Refused', refusal && styled('alarm', refusal)],
      ...plan.warnings.map((text): Entry => ['Warning', styled('warning', text)]),
      ...plan.lines.map(({ label, text }): Entry => [label, text]),
    ];
    return entries(lines, width, 8);
  }

  #toggleLines(width: number): Line[] {
    const line = (name: keyof Toggles, key: string, text: string): Line[] => {
      if (!this.#offers(name)) return [];
      const keyHint = [styled('title', this.field ? `ctrl-${key}` : key), muted(' changes this')];
      return hang([`[${this.#toggles[name] ? 'x' : ' '}] `], [`${text}  `, ...keyHint], width);
    };
    const question = this.#plan?.drainQuestion;
    return [
      ...(question ? paragraph(question, width, 'strong') : []),
      ...line('assumeDrains', 'a', 'yes, they do; nothing is done without that'),
      ...line('allowDowntime', 'd', 'allow downtime'),
      ...line('skipSingletons', 'o', 'skip singletons: leave out services with one worker'),
    ];
  }

  #answerLines(width: number): Line[] {
    if (this.#plan?.refusal !== null) return [];
    const notice = this.#notice ? [[styled('alarm', this.#notice)]] : [];
    if (!this.field) return [...notice, this.#buttons.line()];
    const lead = ['Type ', strong(this.#plan.subject), ' to confirm: '];
    const room = width - lineWidth(lead);
    return room > 10 ? [...notice, [...lead, ...this.field.line(room)]] : [...notice, lead, this.field.line(width)];
  }
}
