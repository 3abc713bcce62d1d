import { SourceError } from '../../../errors.ts';
import type { Controls } from '../../../model/controls.ts';
import type { Observation } from '../../../model/observation.ts';
import { isPending } from '../../../model/pending.ts';
import { callTopic, notificationTopic } from '../../../protocols/beekeeper/bus.ts';
import type { Rpc } from '../../../protocols/beekeeper/rpc.ts';
import { blankStatus, readStatus, reportPeriodMs, statusMethods } from '../../../protocols/beekeeper/status.ts';
import { sleep } from '../../../time.ts';
import { type PoolPlans, readPoolPlans } from './expected.ts';
import { buildObservation, nobodyAnswers } from './observation.ts';
import { restartMethod, restartSteps } from './restart.ts';
import { type Roster, veryLargeFleet } from './roster.ts';

/** The first poll waits this long for a supervisor. A later answer is still taken. */
const firstTableMs = 1000;
const tableTimeoutMs = 4000;
/** Most of one round of reports, and still within 5 s of the command's start. */
const giveUpMs = 4300;

/** Feeds the roster from one link, and turns it into observations. */
export class StatusReader {
  readonly controls: Controls;
  readonly #startedAt = performance.now();
  #started: Promise<void> | undefined;
  #plans: PoolPlans = { pools: [] };
  #table = { askedAt: 0, pending: false, misses: 0 };
  #failure: unknown;
  #last:
    | { readonly observation: Observation; readonly at: number; readonly membership: string; readonly figures: number }
    | undefined;

  constructor(
    private readonly rpc: Rpc,
    private readonly roster: Roster,
  ) {
    this.controls = {
      restart: (worker) => restartSteps(rpc, roster, worker, this.#supervised),
    };
  }

  /** Nothing of Beekeeper has shown itself on this bus. */
  get isEmpty(): boolean {
    return this.roster.tableAt === null && this.roster.members.pools.length === 0;
  }

  /** A large fleet is looked at twice in the time that its workers take to report, and a very large one once. */
  get pollMs(): number {
    const { size } = this.roster.members;
    return size < 2500 ? 1000 : reportPeriodMs / (size < veryLargeFleet ? 2 : 1);
  }

  /** For a command that prints once, and would rather fail than show an empty fleet. */
  checkAnswered(): void {
    if (this.isEmpty && performance.now() - this.#startedAt > giveUpMs)
      throw new SourceError(nobodyAnswers(this.rpc.bus));
  }

  /** Gives the same observation again while nothing has changed. */
  async poll(): Promise<Observation> {
    const now = performance.now();
    // After the pong, a silence up to `now` is the worker's own, and not the broker's or ours.
    if (this.#started) await this.rpc.link.ping();
    this.#started ??= this.#start();
    await this.#started;
    if (this.#failure) throw this.#failure;
    this.roster.sweep(now);
    if (this.#isTableDue(now)) void this.#fetchTable();
    return this.#observe(now);
  }

  get #supervised(): boolean {
    return this.roster.tableAt !== null && this.#table.misses < 2;
  }

  async #start(): Promise<void> {
    const { link, bus } = this.rpc;
    const { roster } = this;
    roster.listen(performance.now());
    // Asked before we subscribe to the same topic, so that the broker can tell us when nobody else does.
    const table = this.#fetchTable();
    const answered = new AbortController();
    [this.#plans] = await Promise.all([
      readPoolPlans(),
      // A plain subscription gets a copy. A shared one would take the requests away from the supervisors.
      link.follow(callTopic(bus, statusMethods.report), (text) => this.#take(text)),
      link.follow(notificationTopic(bus, restartMethod), (text) => this.#take(text)),
      Promise.race([table, sleep(firstTableMs, answered.signal)]),
    ]).finally(() => answered.abort());
  }

  #take(text: string): void {
    const params = blankStatus();
    const method = readStatus(text, params);
    // A whole number is stored in place, where a fraction would be one more object for every report.
    const now = Math.trunc(performance.now());
    if (method === statusMethods.report) this.roster.takeReport(params, now);
    else if (method === statusMethods.exit) this.roster.takeExit(params, now);
    else if (method === restartMethod) this.roster.takeRestart(params, now);
    else if (!method) this.roster.malformed++;
  }

  /** The whole table costs the supervisor and us a few microseconds a worker, so a large one is fetched less often. */
  #isTableDue(now: number): boolean {
    const { askedAt, pending } = this.#table;
    const { size } = this.roster.members;
    if (pending || now - askedAt < Math.max(900, size)) return false;
    return now - askedAt >= Math.max(reportPeriodMs, size * 4) || this.roster.needsTable;
  }

  async #fetchTable(): Promise<void> {
    const table = this.#table;
    table.askedAt = performance.now();
    table.pending = true;
    try {
      const reply = await this.rpc.call(statusMethods.table, {}, tableTimeoutMs);
      const rows = reply.kind === 'result' && Array.isArray(reply.result) ? reply.result : null;
      table.misses = rows ? 0 : table.misses + 1;
      if (rows) this.roster.takeTable(rows, table.askedAt);
      else if (reply.kind === 'result' || reply.kind === 'error') this.roster.malformed++;
    } catch (error) {
      this.#failure = error;
    } finally {
      table.pending = false;
    }
  }

  #observe(now: number): Observation {
    const { roster } = this;
    const last = this.#last;
    const supervised = this.#supervised;
    const { figures } = roster.changes;
    const membership = [
      roster.changes.membership,
      roster.malformed,
      supervised,
      roster.isComplete(now),
      roster.hasHeardRound(now),
    ].join();
    // In a large fleet some worker has always just reported, and merging it all anew is most of the cost of watching.
    const isDue =
      !last ||
      isPending(last.observation, 'workers') ||
      (figures !== last.figures && now - last.at >= Math.min(reportPeriodMs, roster.members.size) - 100);
    if (!isDue && last.membership === membership) return last.observation;
    const taken = isDue ? { at: now, figures } : last;
    if (isDue) roster.takeFigures(now);
    const observation = buildObservation(roster, { bus: this.rpc.bus, plans: this.#plans, supervised, now });
    this.#last = { ...taken, observation, membership };
    return observation;
  }
}
