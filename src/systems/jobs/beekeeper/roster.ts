import { hostname } from 'node:os';
import { getOrAdd } from '../../../collections.ts';
import type { Metrics } from '../../../model/metrics.ts';
import {
  decodeIdentity,
  decodeMetrics,
  reportPeriodMs,
  roundMs,
  type WorkerIdentity,
} from '../../../protocols/beekeeper/status.ts';
import { formatList } from '../../../text/format.ts';
import { asFields, asName, type Fields } from '../../../text/wire.ts';
import { splitLabel, supervisorClass } from './classes.ts';
import { keyOf, Member, type Pool } from './member.ts';
import { leastPatienceMs, Patience } from './patience.ts';
import { claimsNoWork, hasExcessCpu, looksBlocked, looksNew } from './stale-rate-checks.ts';

export const maxWorkers = 100_000;
/** A table may list a worker for this long after it has left. */
const departedMs = 60_000;
/** How long crashes are kept, and a silent worker that no supervisor can vouch for. */
const memoryMs = 300_000;
/** How long another host's workers are missed. Where hosts come and go, they must not be missed for ever. */
const lostHostMs = 3_600_000;
/** A worker waits this long at most for its asynchronous calls. One that reports on has missed its signal. */
const longestDrainMs = 65_000;

export type Crash = { readonly service: string; readonly at: number; readonly reason: string };

/**
 * The workers of one bus, from their own reports and the supervisors' table. The reports say who is well and how
 * busy; the table says who is alive, and adds CPU and memory. It outlives a connection. Times are monotonic.
 */
export class Roster {
  readonly members = new Map<string, Member>();
  readonly pools = new Map<string, Pool>();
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
  #lastBirthAt = Number.NEGATIVE_INFINITY;
  /** A new supervisor's table lacks the workers that have not reported to it yet. */
  #tableFullFrom = 0;
  /** A table may still list these. */
  readonly #departed = new Map<string, number>();
  readonly #names = new Map<string, string>();
  readonly #facts = new Map<string, Member['facts']>();
  readonly #patience = new Patience();

  /** A connection begins. What happened before it went unheard. */
  listen(now: number): void {
    this.#listeningSince = now;
    this.tableAt = null;
    this.changes.membership++;
    for (const member of this.members.values()) {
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

  /** An id is its member's key, unless a name in it had to be cleaned. */
  find(id: string): Member | undefined {
    return this.members.get(id) ?? [...this.members.values()].find((member) => member.id === id);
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
    const key = keyOf(identity);
    const known = this.members.get(key);
    const member = known ?? this.#admit(key, identity, now);
    if (!member) return;
    const silentMs = now - member.silentSince;
    if (member.heardAt !== null && silentMs > roundMs) this.#patience.noteSilence(member.service, silentMs);
    if (!known || member.stuck || member.isLate || !member.rates || !member.pool.firstHand) this.changes.membership++;
    if (member.stoppedAt !== null && now - member.stoppedAt > longestDrainMs) member.stoppedAt = null;
    this.changes.figures++;

    const rates = decodeMetrics(fields);
    const isFirst = !known && claimsNoWork(rates) && this.isComplete(now);
    member.pool.firstHand = true;
    member.hear(rates, now, isFirst);
    if (member.rates) this.#patience.noteRates(member.service, member.rates);
    this.#noteQueues(member, fields.queue);
    if (isFirst) this.#noteBirth(member, now);
  }

  takeExit(params: unknown, now: number): void {
    const status = this.#read(params);
    if (status) this.#remove(keyOf(status.identity), now);
  }

  /** Someone, perhaps another operator, has asked a supervisor to restart workers. */
  takeRestart(params: unknown, now: number): void {
    const fields = asFields(params);
    const pid = typeof fields?.class === 'string' ? splitLabel(fields.class).pid : null;
    const identity = decodeIdentity({ ...fields, pid });
    const member = identity && this.members.get(keyOf(identity));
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
    for (const [key, member] of this.members) {
      if (listed.has(member)) continue;
      if (member.carriedOver && listedPools.has(member.pool)) this.#remove(key, askedAt);
      else if (this.#hasVanished(member, askedAt)) this.#noteCrash(key, member, askedAt);
    }
    if (this.tableAt === null) this.changes.membership++;
    this.changes.figures++;
    this.tableAt = askedAt;
  }

  /** Judges silences. All that the broker had sent by `now` must have been taken. */
  sweep(now: number): void {
    this.needsTable = now - this.#lastBirthAt < roundMs;
    for (const member of this.members.values()) {
      member.pool.populatedAt = now;
      const silentMs = now - member.silentSince;
      if (silentMs < roundMs) continue;
      this.needsTable ||= member.pool.firstHand && !member.stuck;
      if (!member.isLate && member.pool.firstHand) {
        member.isLate = true;
        this.changes.membership++;
      }
      if (silentMs < leastPatienceMs) continue;
      const isUnconfirmed = now - (this.tableAt ?? Number.NEGATIVE_INFINITY) > memoryMs && silentMs > memoryMs;
      if (isUnconfirmed || (member.carriedOver && !member.stuck)) this.#remove(keyOf(member.identity), now);
      else if (!member.stuck && member.pool.firstHand && silentMs >= this.#patience.forService(member.service)) {
        member.stuck = true;
        this.changes.membership++;
      }
    }
    this.#forget(now);
  }

  #forget(now: number): void {
    for (const [key, { host, populatedAt }] of this.pools) {
      if (now - populatedAt > lostHostMs && host !== hostname() && this.pools.delete(key)) this.changes.membership++;
    }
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

  #admit(key: string, identity: WorkerIdentity, now: number): Member | null {
    this.overflowed = this.members.size >= maxWorkers;
    if (this.overflowed) return null;
    const [host, id] = [this.#shared(identity.host), this.#shared(identity.pool)];
    const pool = getOrAdd(this.pools, `${host}:${id}`, () => ({ host, id, firstHand: false, populatedAt: now }));
    const member = new Member(
      { class: this.#shared(splitLabel(identity.class).name), host, pool: id, pid: identity.pid },
      key,
      pool,
      now,
    );
    this.members.set(key, member);
    this.#departed.delete(key);
    this.changes.membership++;
    return member;
  }

  /** One copy of each name. Cut from a message, it would keep all of that alive, and be compared letter by letter. */
  #shared(name: string): string {
    const known = this.#names.get(name);
    if (known !== undefined) return known;
    if (this.#names.size >= maxWorkers) for (const kept of [this.#names, this.#facts]) kept.clear();
    const copy = structuredClone(name);
    this.#names.set(copy, copy);
    return copy;
  }

  #noteQueues(member: Member, queues: unknown): void {
    if (member.facts || !Array.isArray(queues) || queues.length === 0) return;
    const serves = this.#shared(formatList(queues.flatMap((queue) => asName(queue) ?? []).sort()));
    member.facts = getOrAdd(this.#facts, serves, () => ({ serves }));
  }

  #noteBirth(member: Member, now: number): void {
    this.#lastBirthAt = now;
    member.distrustCpu(now);
    if (member.identity.class !== supervisorClass) return;
    this.#tableFullFrom = now + roundMs;
    // A supervisor measures every worker of its host, whatever the pool.
    for (const other of this.members.values()) if (other.pool.host === member.pool.host) other.distrustCpu(now);
  }

  #takeRow(row: unknown, askedAt: number): Member | null {
    const status = this.#read(row);
    if (!status) return null;
    const { fields, identity } = status;
    const key = keyOf(identity);
    if (this.#departed.has(key)) {
      this.#departed.set(key, askedAt);
      return null;
    }
    const known = this.members.get(key);
    const member = known ?? this.#admit(key, identity, askedAt);
    if (!member) return null;
    const figures = decodeMetrics(fields);
    if (!member.listed && member.bornAt === null) {
      if (hasExcessCpu(figures)) member.cpuFrom = askedAt + reportPeriodMs;
      const isYoung = figures.memoryBytes === null || looksNew(figures);
      if (isYoung && member.identity.class === supervisorClass) this.#tableFullFrom = askedAt + roundMs;
    }
    if (member.heardAt === null) {
      member.rates = this.#mayBeStale(member, figures, askedAt) ? null : figures;
      this.#patience.noteRates(member.service, figures);
      member.labelled = identity.class !== member.identity.class;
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
    const mayBlock = member.identity.class !== supervisorClass;
    return looksNew(figures) || hasExcessCpu(figures) || (mayBlock && looksBlocked(figures));
  }

  #hasVanished(member: Member, askedAt: number): boolean {
    if (askedAt < this.#tableFullFrom) return false;
    // With no /proc, a supervisor drops live workers at each check. So one it never measured must also miss a report.
    return askedAt - member.silentSince > (member.memoryBytes === null ? roundMs : 1000);
  }

  #noteCrash(key: string, member: Member, now: number): void {
    this.#remove(key, now);
    // A clean exit is announced only on the worker's own broker, and only to those connected.
    if (member.heardAt === null) return;
    const reason = `pid ${member.identity.pid} ended without a clean exit`;
    this.crashes = [...this.crashes.slice(-999), { service: member.service, at: Date.now(), reason }];
  }

  #remove(key: string, now: number): void {
    this.#departed.set(key, now);
    if (this.members.delete(key)) this.changes.membership++;
  }
}
