import type { Metrics } from '../../../model/metrics.ts';
import {
  decodeIdentity,
  decodeMetrics,
  reportPeriodMs,
  roundMs,
  type WorkerIdentity,
} from '../../../protocols/beekeeper/status.ts';
import { asFields, type Fields } from '../../../text/wire.ts';
import { splitLabel } from './classes.ts';
import { keyOf, type Member, type Place } from './member.ts';
import { MemberIndex, maxWorkers } from './member-index.ts';
import { leastPatienceMs } from './patience.ts';
import { Rates } from './rates.ts';
import { claimsNoWork, hasExcessCpu, looksBlocked, looksNew } from './stale-rate-checks.ts';

export const veryLargeFleet = 25_000;
/** A table may list a worker for this long after it has left. */
const departedMs = 60_000;
/** How long crashes are kept, and a silent worker that no supervisor can vouch for. */
const memoryMs = 300_000;
/** A worker waits this long at most for its asynchronous calls. One that reports on has missed its signal. */
const longestDrainMs = 65_000;

export type Crash = { readonly service: string; readonly at: number; readonly reason: string };

/**
 * The workers of one bus, from their own reports and the supervisors' table. The reports say who is well and how
 * busy; the table says who is alive, and adds CPU and memory. It outlives a connection. Times are monotonic.
 */
export class Roster {
  readonly members = new MemberIndex();
  crashes: readonly Crash[] = [];
  malformed = 0;
  overflowed = false;
  /** Counts changes of figures, and changes that should show at once: who is there, and in what state. */
  readonly changes = { figures: 0, membership: 0 };
  /** When the table that was last taken had been asked for. */
  tableAt: number | null = null;
  /** As of the last sweep, something has happened that only the table can explain: a worker is late, or new. */
  needsTable = false;

  #listeningSince = 0;
  #turns = 0;
  #lastBirthAt = Number.NEGATIVE_INFINITY;
  /** A new supervisor's table lacks the workers that have not reported to it yet. */
  #tableFullFrom = 0;
  /** A table may still list these. */
  readonly #departed = new Map<string, number>();

  /** A connection begins. What happened before it went unheard. */
  listen(now: number): void {
    this.#listeningSince = now;
    this.tableAt = null;
    this.changes.membership++;
    for (const member of this.members.all()) {
      Object.assign(member, {
        rates: null,
        heardAt: null,
        bornAt: null,
        carriedOver: true,
        listed: false,
        isLate: false,
      });
      if (!member.stuck) member.silentSince = now;
    }
  }

  /** Every healthy worker has had its turn to report. */
  hasHeardRound(now: number): boolean {
    return now - this.#listeningSince >= roundMs;
  }

  /** No worker is missing from it. */
  isComplete(now: number): boolean {
    return this.hasHeardRound(now) || (this.tableAt !== null && now >= this.#tableFullFrom);
  }

  /** Only reports tell that a worker is not stuck. */
  isConfirmed(member: Member, now: number): boolean {
    return member.heardAt !== null || member.stuck || (!member.pool.firstHand && this.hasHeardRound(now));
  }

  takeReport(params: unknown, now: number): void {
    const status = this.#read(params);
    if (!status) return;
    const { fields, identity } = status;
    // A restart sets and takes off its label with a status that holds only names.
    if (fields.cps === undefined && fields.queue === undefined) return;
    const known = this.members.at(identity);
    const member = known ?? this.#admit(identity, now);
    if (!member) return;
    const silentMs = now - member.silentSince;
    if (member.heardAt !== null && silentMs > roundMs) member.service.patience.noteSilence(silentMs);
    if (!known || member.stuck || member.isLate || !member.rates || !member.pool.firstHand) this.changes.membership++;
    if (member.stoppedAt !== null && now - member.stoppedAt > longestDrainMs) member.stoppedAt = null;
    this.changes.figures++;

    const rates = decodeMetrics(fields);
    const isFirst = !known && claimsNoWork(rates) && this.isComplete(now);
    member.pool.firstHand = true;
    member.hear(rates, now, isFirst);
    if (member.rates) member.service.patience.noteRates(member.rates);
    if (rates.errorsPerSec) member.service.erredAt = now;
    this.#noteQueues(member, fields.queue);
    if (isFirst) this.#noteBirth(member, now);
  }

  takeExit(params: unknown, now: number): void {
    const status = this.#read(params);
    if (status) this.#remove(status.identity, now);
  }

  /** Someone, perhaps another operator, has asked a supervisor to restart workers. */
  takeRestart(params: unknown, now: number): void {
    const fields = asFields(params);
    const pid = typeof fields?.class === 'string' ? splitLabel(fields.class).pid : null;
    const identity = decodeIdentity({ ...fields, pid });
    const member = identity && this.members.at(identity);
    if (!member) return;
    member.stoppedAt = now;
    this.changes.membership++;
  }

  takeTable(rows: readonly unknown[], askedAt: number): void {
    const listed = new Set<Member>();
    for (const row of rows) {
      const member = this.#takeRow(row, askedAt);
      if (member) listed.add(member);
    }
    const listedPools = new Set([...listed].map((member) => member.pool));
    for (const member of this.members.all()) {
      if (listed.has(member)) continue;
      if (member.carriedOver && listedPools.has(member.pool)) this.#remove(member.identity, askedAt);
      else if (this.#hasVanished(member, askedAt)) this.#noteCrash(member, askedAt);
    }
    if (this.tableAt === null) this.changes.membership++;
    this.changes.figures++;
    this.tableAt = askedAt;
  }

  /** Judges silences. All that the broker had sent by `now` must have been taken. */
  sweep(now: number): void {
    this.needsTable = now - this.#lastBirthAt < roundMs;
    for (const { members } of this.members.services.values())
      for (const member of members) if (now - member.silentSince >= roundMs) this.#judgeSilence(member, now);
    this.#forget(now);
  }

  /**
   * Lets the workers' latest figures into the next observation. Rows for all of a very large fleet are most of its
   * memory, so there the services take turns, half each time. One with errors does not wait for its turn.
   */
  takeFigures(now: number): void {
    const inTurns = this.members.size >= veryLargeFleet;
    let turn = ++this.#turns;
    for (const service of this.members.services.values()) {
      const waits = inTurns && turn++ % 2 === 0 && now - service.erredAt > 3 * reportPeriodMs;
      if (!waits) service.figuresAt = now;
    }
  }

  #judgeSilence(member: Member, now: number): void {
    const silentMs = now - member.silentSince;
    this.needsTable ||= member.pool.firstHand && !member.stuck;
    if (!member.isLate && member.pool.firstHand) {
      member.isLate = true;
      this.changes.membership++;
    }
    if (silentMs < leastPatienceMs) return;
    const isUnconfirmed = now - (this.tableAt ?? Number.NEGATIVE_INFINITY) > memoryMs && silentMs > memoryMs;
    if (isUnconfirmed || (member.carriedOver && !member.stuck)) this.#remove(member.identity, now);
    else if (!member.stuck && member.pool.firstHand && silentMs >= member.service.patience.ms) {
      member.stuck = true;
      this.changes.membership++;
    }
  }

  #forget(now: number): void {
    if (this.members.forgetLostPools(now)) this.changes.membership++;
    for (const [key, at] of this.#departed) if (now - at > departedMs) this.#departed.delete(key);
    if (this.crashes[0] && Date.now() - this.crashes[0].at > memoryMs) {
      this.crashes = this.crashes.filter((crash) => Date.now() - crash.at <= memoryMs);
      this.changes.membership++;
    }
  }

  /** Null for a malformed status, and for a worker of `hivetop run`, which has a reader of its own. */
  #read(params: unknown): { readonly fields: Fields; readonly identity: WorkerIdentity } | null {
    const fields = asFields(params);
    if (fields?.hivetop !== undefined) return null;
    const identity = fields && decodeIdentity(fields);
    if (!identity) this.malformed++;
    return identity && { fields, identity };
  }

  #admit(identity: WorkerIdentity, now: number): Member | null {
    this.overflowed = this.members.size >= maxWorkers;
    if (this.overflowed) return null;
    this.#departed.delete(keyOf(identity));
    this.changes.membership++;
    return this.members.add(identity, now);
  }

  #noteQueues(member: Member, queues: unknown): void {
    if (!member.facts && Array.isArray(queues) && queues.length > 0) member.facts = this.members.factsOf(queues);
  }

  #noteBirth(member: Member, now: number): void {
    this.#lastBirthAt = now;
    member.distrustCpu(now);
    if (!member.isSupervisor) return;
    this.#tableFullFrom = now + roundMs;
    // A supervisor measures every worker of its host, whatever the pool.
    for (const other of this.members.all()) if (other.pool.host === member.pool.host) other.distrustCpu(now);
  }

  #takeRow(row: unknown, askedAt: number): Member | null {
    const status = this.#read(row);
    if (!status) return null;
    const { fields, identity } = status;
    const known = this.members.at(identity);
    if (!known && this.#departed.has(keyOf(identity))) {
      this.#departed.set(keyOf(identity), askedAt);
      return null;
    }
    const member = known ?? this.#admit(identity, askedAt);
    if (!member) return null;
    const figures = decodeMetrics(fields);
    if (!member.listed && member.bornAt === null) {
      if (hasExcessCpu(figures)) member.cpuFrom = askedAt + reportPeriodMs;
      const isYoung = figures.memoryBytes === null || looksNew(figures);
      if (isYoung && member.isSupervisor) this.#tableFullFrom = askedAt + roundMs;
    }
    if (member.heardAt === null) {
      const rates = new Rates().take(figures);
      member.rates = this.#mayBeStale(member, figures, askedAt) ? null : rates;
      member.service.patience.noteRates(rates);
      if (figures.errorsPerSec) member.service.erredAt = askedAt;
      member.labelled = identity.class !== member.service.workerClass;
    }
    member.cpuPercent = askedAt >= member.cpuFrom ? figures.cpuPercent : null;
    member.memoryBytes = figures.memoryBytes;
    member.listed = true;
    member.carriedOver = false;
    this.#noteQueues(member, fields.queue);
    return member;
  }

  #mayBeStale(member: Member, figures: Metrics, now: number): boolean {
    // No report will come from another broker's pool, so the table is all there is.
    if (this.isConfirmed(member, now)) return claimsNoWork(figures) && figures.cpuPercent === null;
    // Only its own report lifts a doubt.
    if (member.listed && !member.rates) return true;
    // A supervisor's work is too light to show as CPU.
    const mayBlock = !member.isSupervisor;
    return looksNew(figures) || hasExcessCpu(figures) || (mayBlock && looksBlocked(figures));
  }

  #hasVanished(member: Member, askedAt: number): boolean {
    if (askedAt < this.#tableFullFrom) return false;
    // With no /proc, a supervisor drops live workers at each check. So one it never measured must also miss a report.
    return askedAt - member.silentSince > (member.memoryBytes === null ? roundMs : 1000);
  }

  #noteCrash(member: Member, now: number): void {
    this.#remove(member.identity, now);
    // A clean exit is announced only on the worker's own broker, and only to those connected.
    if (member.heardAt === null) return;
    const reason = `pid ${member.pid} ended without a clean exit`;
    this.crashes = [...this.crashes.slice(-999), { service: member.service.name, at: Date.now(), reason }];
  }

  #remove(place: Place, now: number): void {
    this.#departed.set(keyOf(place), now);
    const member = this.members.at(place);
    if (!member) return;
    this.members.remove(member);
    this.changes.membership++;
  }
}
