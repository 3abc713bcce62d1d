import { describeError, HivetopError } from '../../errors.ts';
import type { Preview } from '../../operations/gate.ts';
import { formatCount } from '../../text/format.ts';
import { muted, strong, styled } from '../../text/styled.ts';
import type { Handlers } from '../keys.ts';
import { Scroller } from '../scroller.ts';
import { type Entry, entries, paragraph } from '../text/blocks.ts';
import { Field } from '../text/field.ts';
import { hang, type Line, lineWidth, type Size, wrap } from '../text/line.ts';
import type { Change, Content, Dialog, Screen } from '../view.ts';
import { Buttons } from './buttons.ts';

type Toggles = Readonly<Record<'assumeDrains' | 'allowDowntime' | 'skipSingletons', boolean>>;

/** How many jobs to change at most, and how many a second. */
type Amounts = { readonly limit?: number; readonly rate?: number };

type Request<Plan extends Preview> = {
  /** `report` tells how far a slow plan is. */
  plan(
    options: Toggles & Amounts & { readonly signal: AbortSignal },
    report: (progress: string) => void,
  ): Promise<Plan>;
  readonly hasLimitAndRate?: boolean;
  /** Null when the fleet has changed so that the preview no longer holds. */
  start(plan: Plan): Change | null;
  hasSingletons?(plan: Plan): boolean;
  /** Changes the number that the plan is about. */
  readonly step?: (by: number) => void;
};

/** Opens the preview that every write goes through. */
export function showPreview<Plan extends Preview>(screen: Screen, request: Request<Plan>): void {
  screen.showDialog(new Confirm(screen, request));
}

class Confirm<Plan extends Preview> implements Dialog {
  /** On a protected context the subject's name has to be typed. */
  readonly field: Field | undefined;
  readonly #scroller = new Scroller();
  /** The toggles and the answer, which stay in view as the rest scrolls. */
  #foot: Line[] = [];
  #width = 0;
  #buttons = new Buttons(['No', 'Yes']);
  #toggles: Toggles = { assumeDrains: false, allowDowntime: false, skipSingletons: false };
  #amounts: Amounts = {};
  #progress: string | null = null;
  #plan: Plan | null = null;
  #problem: string | null = null;
  #notice: string | null = null;
  /** Stops the plan that is being worked out. */
  #pending: AbortController | null = null;

  constructor(
    private readonly screen: Screen,
    private readonly request: Request<Plan>,
  ) {
    this.field = screen.session.settings.protected ? new Field() : undefined;
    void this.#replan();
  }

  fit({ width, height }: Size): void {
    this.#width = width;
    const foot = [...this.#toggleLines(width), ...this.#answerLines(width)].slice(-Math.max(1, height - 1));
    this.#foot = foot.length > 0 && height > foot.length + 3 ? [[], ...foot] : foot;
    this.#scroller.fit(this.#body(width), height - this.#foot.length);
  }

  draw(): Content {
    const plan = this.#plan;
    const title = plan ? `${plan.title}?` : this.#problem ? 'Cannot do that' : 'Preview';
    return {
      title: [styled('title', title)],
      corner: [styled('warning', 'PREVIEW'), muted(title.length + 36 <= this.#width ? ': nothing is changed yet' : '')],
      lines: [...this.#scroller.visible, ...this.#foot],
      status: this.#scroller.status,
    };
  }

  handlers(): Handlers {
    const { step, hasLimitAndRate } = this.request;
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
      limit: hasLimitAndRate && (() => this.#askAmount('limit', 'Change at most: ', 'a number of jobs')),
      rate: hasLimitAndRate && (() => this.#askAmount('rate', 'Jobs a second: ', 'a number')),
      cancel: close,
    };
  }

  close(): void {
    this.#pending?.abort();
  }

  #askAmount(name: keyof Amounts, label: string, help: string): void {
    this.screen.ask({
      label,
      field: new Field(String(this.#amounts[name] ?? '')),
      help: `${help}, or nothing for no ${name}`,
      accept: (text) => {
        const amount = text.trim() === '' ? undefined : Number(text.replace(/,(?=\d{3}\b)/g, ''));
        if (amount !== undefined && !(amount > 0 && (name === 'rate' ? Number.isFinite : Number.isInteger)(amount))) {
          this.screen.say(`The ${name} must be a ${name === 'limit' ? 'whole ' : ''}number above 0.`, 'bad');
          return;
        }
        [this.#amounts, this.#plan, this.#problem] = [{ ...this.#amounts, [name]: amount }, null, null];
        void this.#replan();
      },
    });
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
    this.close();
    const pending = new AbortController();
    [this.#pending, this.#progress] = [pending, null];
    let [plan, problem]: [Plan | null, string | null] = [null, null];
    try {
      plan = await this.request.plan({ ...this.#toggles, ...this.#amounts, signal: pending.signal }, (progress) => {
        if (pending.signal.aborted) return;
        this.#progress = progress;
        this.screen.refreshSoon();
      });
    } catch (error) {
      problem = describeError(error);
    }
    if (pending.signal.aborted) return;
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

  /** The refusal and warnings come first, so that a small window does not hide them. */
  #body(width: number): Line[] {
    const plan = this.#plan;
    if (!plan)
      return paragraph(
        this.#problem ?? `Working it out… ${this.#progress ?? ''}`,
        width,
        this.#problem ? 'bad' : 'muted',
      );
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
    const keyHint = (key: string): Line => [styled('title', this.field ? `ctrl-${key}` : key), muted(' changes this')];
    const line = (name: keyof Toggles, key: string, text: string): Line[] => {
      if (!this.#offers(name)) return [];
      return hang([`[${this.#toggles[name] ? 'x' : ' '}] `], [`${text}  `, ...keyHint(key)], width);
    };
    const question = this.#plan?.drainQuestion;
    const { limit, rate } = this.#amounts;
    const amounts = [
      `Limit: ${limit ? formatCount(limit) : 'none'}  `,
      ...keyHint('l'),
      `    Rate: ${rate ? `${rate}/s` : 'full speed'}  `,
      ...keyHint('t'),
    ];
    return [
      ...(this.request.hasLimitAndRate ? wrap(amounts, width) : []),
      ...(question ? paragraph(question, width, 'strong') : []),
      ...line('assumeDrains', 'a', 'yes, they do; nothing is done without that'),
      ...line('allowDowntime', 'd', 'allow downtime'),
      ...line('skipSingletons', 'o', 'leave out services with one worker'),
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
