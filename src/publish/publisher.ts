import { describeError } from '../errors.ts';
import type { PoolStatus } from '../protocols/pool/protocol.ts';
import { cleanName } from '../text/clean.ts';
import { plural } from '../text/format.ts';
import { sleep, withDeadline } from '../time.ts';
import type { Broker } from './broker.ts';
import type { Outlet, Publishable } from './outlet.ts';

/** Log entries are batched for this long, and a command that the outlet expects is looked for as often. */
const roundMs = 200;
/** Changes of the status that come this close together go out as one. */
const leastGapMs = 10;
const roundEntries = 2000;
/** A status waits for the round before it, so rounds are sized to take about this long beyond the round trip. */
const targetRoundMs = 400;
const roundCharacters = { least: 8000, first: 64_000, most: 2_000_000 };
const deadlineMs = 10_000;
const retryMs = 1000;
const closeTimeoutMs = 2000;
const noRoomCause = "to leave the broker's memory to the application";

/**
 * Carries a subject's status and logs to a broker, one round at a time. The subject never waits for it: what
 * cannot be sent stays in the log ring, and is counted as dropped when it falls out of that.
 */
export class Publisher {
  /** The number of the first entry not yet delivered. */
  #sent = 0;
  readonly #dropped = { unsent: 0, noRoom: 0 };
  #statusDue = true;
  #trouble: string | null = null;
  /** Set between two rounds. */
  #rest: { readonly end: () => void; dueAt: number; timer?: NodeJS.Timeout } | null = null;
  #closing = false;
  readonly #ended = new AbortController();
  readonly #running: Promise<void>;

  constructor(
    private readonly subject: Publishable,
    private readonly broker: Broker,
    private readonly notice: (text: string) => void,
  ) {
    subject.listeners.add(() => {
      this.#statusDue = true;
      this.#wakeWithin(leastGapMs);
    });
    subject.logs.listeners.add(() => {
      const waiting = subject.logs.next - this.#sent;
      if (waiting === 1) this.#wakeWithin(roundMs);
      else if (waiting === roundEntries) this.#wakeWithin(0);
    });
    this.#running = this.#run();
  }

  /** Sends the last entries and withdraws the status, if the broker takes them promptly. */
  async close(): Promise<void> {
    this.#closing = true;
    this.#wakeWithin(0);
    const timer = setTimeout(() => this.#ended.abort(), closeTimeoutMs);
    await this.#running;
    clearTimeout(timer);
  }

  async #run(): Promise<void> {
    const { broker, subject } = this;
    while (!this.#closing) {
      let outlet: Outlet | undefined;
      try {
        outlet = await withDeadline(deadlineMs, (signal) => broker.connect(subject, signal), this.#ended.signal);
        await this.#serve(outlet);
      } catch (error) {
        const trouble = cleanName(describeError(error));
        if (trouble !== this.#trouble && !this.#closing) {
          this.notice(`cannot publish to ${broker.name}: ${trouble} (the workers carry on, and it is tried again)`);
        }
        this.#trouble = trouble;
      } finally {
        outlet?.close();
      }
      if (!this.#closing) await sleep(retryMs, this.#ended.signal);
    }
  }

  async #serve(outlet: Outlet): Promise<void> {
    const { logs } = this.subject;
    const bounded = <T>(work: () => Promise<T>): Promise<T> => withDeadline(deadlineMs, work, this.#ended.signal);
    this.#statusDue = true;
    let characters = roundCharacters.first;
    let quickestMs = Number.POSITIVE_INFINITY;
    for (let round = 0; round === 0 || !this.#closing || this.#sent < logs.next; round++) {
      this.#dropped.unsent += Math.max(0, logs.first - this.#sent);
      this.#sent = Math.max(this.#sent, logs.first);
      const first = this.#sent;
      const entries = logs.slice(first, roundEntries, characters);
      const isCut = first + entries.length < logs.next;
      const began = performance.now();
      const status = this.#statusDue ? this.#status() : null;
      this.#statusDue = false;
      const noRoom = await bounded(() => outlet.deliver({ status, entries, first }));
      if (noRoom > 0 && this.#dropped.noRoom === 0)
        this.notice(`log entries are left out of ${this.broker.name}, ${noRoomCause}`);
      this.#dropped.noRoom += noRoom;
      this.#sent += entries.length;
      const tookMs = performance.now() - began;
      quickestMs = Math.min(quickestMs, tookMs);
      if (tookMs - quickestMs > targetRoundMs) characters = Math.max(roundCharacters.least, characters / 2);
      else if (isCut) characters = Math.min(roundCharacters.most, characters * 2);
      if (this.#trouble !== null) this.notice(`publishing to ${this.broker.name} again`);
      this.#trouble = null;
      if (this.#closing || isCut || logs.next - this.#sent >= roundEntries) continue;
      // With nothing to carry, the next round is that of the subject's next beat.
      await new Promise<void>((end) => {
        this.#rest = { end, dueAt: Number.POSITIVE_INFINITY };
        if (this.#statusDue) this.#wakeWithin(leastGapMs);
        else if (logs.next > this.#sent || outlet.expectsCommand) this.#wakeWithin(roundMs);
      });
      this.#rest = null;
    }
    await bounded(() => outlet.withdraw());
  }

  #wakeWithin(ms: number): void {
    const rest = this.#rest;
    if (!rest || performance.now() + ms >= rest.dueAt) return;
    rest.dueAt = performance.now() + ms;
    clearTimeout(rest.timer);
    rest.timer = setTimeout(rest.end, ms);
  }

  #status(): PoolStatus {
    const status = this.subject.status();
    const dropped = (count: number, cause: string): string[] =>
      count === 0 ? [] : [`${plural(count, 'log entry was', 'log entries were')} dropped ${cause}`];
    const notices = [
      ...(status.notices ?? []),
      ...dropped(this.#dropped.unsent, 'while the broker was slow or away'),
      ...dropped(this.#dropped.noRoom, noRoomCause),
    ];
    return { ...status, notices };
  }
}
