import { describeError } from '../../errors.ts';
import { cleanName } from '../../text/clean.ts';
import { plural } from '../../text/format.ts';
import { sleep, withDeadline } from '../../time.ts';
import type { PoolStatus } from '../protocol.ts';
import type { Broker, Outlet, Subject } from './outlet.ts';

/** Logs wait this long for company, and so does a command in Redis. */
const roundMs = 200;
/** However busy the pool, rounds keep this far apart. */
const leastGapMs = 10;
const roundEntries = 2000;
const deadlineMs = 10_000;
const retryMs = 1000;
const farewellMs = 2000;

/**
 * Carries a subject's status and logs to a broker, one round at a time. The subject never waits for it: what
 * cannot be sent stays in the log ring, and is counted as dropped when it falls out of that.
 */
export class Publisher {
  /** The number of the first entry not yet delivered. */
  #sent = 0;
  #dropped = 0;
  #statusDue = true;
  #trouble: string | null = null;
  #pause = new AbortController();
  #closing = false;
  readonly #ended = new AbortController();
  readonly #running: Promise<void>;

  constructor(
    private readonly subject: Subject,
    private readonly broker: Broker,
    private readonly notice: (text: string) => void,
  ) {
    subject.listeners.add(() => {
      this.#statusDue = true;
      this.#pause.abort();
    });
    subject.logs.listeners.add(() => subject.logs.next - this.#sent === roundEntries && this.#pause.abort());
    this.#running = this.#run();
  }

  /** Sends the last entries and withdraws the status, if the broker takes them promptly. */
  async close(): Promise<void> {
    this.#closing = true;
    this.#pause.abort();
    const timer = setTimeout(() => this.#ended.abort(), farewellMs);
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
    const bounded = (work: () => Promise<void>): Promise<void> => withDeadline(deadlineMs, work, this.#ended.signal);
    this.#statusDue = true;
    for (let round = 0; round === 0 || !this.#closing || this.#sent < logs.next; round++) {
      this.#pause = new AbortController();
      this.#dropped += Math.max(0, logs.first - this.#sent);
      this.#sent = Math.max(this.#sent, logs.first);
      const first = this.#sent;
      const entries = logs.slice(first, roundEntries);
      const status = this.#statusDue ? this.#status() : null;
      this.#statusDue = false;
      await bounded(() => outlet.deliver({ status, entries, first }));
      this.#sent += entries.length;
      if (this.#trouble !== null) this.notice(`publishing to ${this.broker.name} again`);
      this.#trouble = null;
      if (this.#closing || logs.next - this.#sent >= roundEntries) continue;
      await sleep(leastGapMs);
      await sleep(roundMs - leastGapMs, this.#pause.signal);
    }
    await bounded(() => outlet.withdraw());
  }

  #status(): PoolStatus {
    const status = this.subject.status();
    if (this.#dropped === 0) return status;
    const lost = `${plural(this.#dropped, 'log entry was', 'log entries were')} dropped while the broker was slow or away`;
    return { ...status, notices: [...(status.notices ?? []), lost] };
  }
}
