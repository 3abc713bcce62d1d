import { writerOf } from '../../kit/slots/observe.ts';
import type { Slot } from '../../kit/slots/slot.ts';
import type { StreamCounts, Writer } from '../../kit/stream-counts.ts';
import { waitFor } from '../../kit/wait-for.ts';
import type { ExitReader } from './exits.ts';
import { type JournalEntry, JournalFollower, readJournal, type Stored, wasDroppedFrom } from './journal.ts';
import type { Listing } from './listing.ts';
import { linesOf } from './logs.ts';
import type { Unit } from './units.ts';

/** The journal tells of each start and failure, so a list is trusted this long. It costs systemd's only thread. */
const trustMs = 15_000;
/** Without the journal's word. */
const shortTrustMs = 900;
const pastEvents = 2000;
/** Of each unit's output, looked through at the start for a job in hand, and for a sign that the patterns fit. */
const pastLinesPerUnit = 25;
/** How long a poll waits for the journal to say why a process has gone. */
const reasonWaitMs = 1500;

/** Keeps the list of units fresh, and hands what the journal tells to the job counts and the exits. */
export class EventReader {
  /** Null before the first refresh. */
  access: Stored['access'] | null = null;
  #follower: JournalFollower | null = null;
  #countsFrom = 0;

  /** With `isWatching` false there will be only a few polls. */
  constructor(
    private readonly listing: Listing,
    private readonly counts: StreamCounts,
    private readonly exits: ExitReader,
    private readonly isWatching: boolean,
  ) {}

  /** Where its output may not be seen, silence proves nothing. */
  asSeen<Own extends Slot & Pick<Unit, 'outputGoesTo'>>(unit: Own): Own {
    return this.access === 'all' && unit.outputGoesTo === null ? unit : { ...unit, mayBeWrapped: true };
  }

  async refresh(): Promise<void> {
    const { listing, exits } = this;
    const { manager, units: before } = listing;
    const began = manager.machine.clock.now();
    const hearsAll = this.#follower !== null && this.access === 'all';
    // A user's systemd does not log a clean exit that no restart follows.
    await listing.refresh(hearsAll && manager.scope === 'system' ? trustMs : hearsAll ? trustMs / 5 : shortTrustMs);
    if (this.access === null) await this.#readPast(began);
    const output = this.#counted().map(({ address }) => address);
    this.#follower?.follow(manager, { output, events: 'all' }, listing.addedSince, listing.signal);
    if (listing.units !== before) {
      const isGone = ({ address, invocation }: Unit, now = listing.unitAt(address)): boolean =>
        now?.invocation !== invocation || now.pid === null;
      const gone = before.filter((unit) => unit.pid !== null && isGone(unit));
      const areTold = (): boolean => gone.every((unit) => exits.knows(unit) || listing.unitAt(unit.address)?.lastExit);
      if (hearsAll) await waitFor(areTold, { timeoutMs: reasonWaitMs, everyMs: 20, signal: listing.signal });
      for (const unit of gone) exits.readGone(unit, listing.unitAt(unit.address));
      for (const unit of listing.units) exits.readDown(unit);
      // The next step of a unit that is on its way up or down may not be logged.
      if (listing.units.some(({ phase }) => phase !== 'running' && phase !== 'down')) listing.distrust();
    }
    exits.settle();
  }

  #counted(): Unit[] {
    return this.listing.units.filter((unit) => this.counts.isCounted(unit));
  }

  #writerOf(unit: Unit): Writer {
    return writerOf(this.asSeen(unit));
  }

  async #readPast(began: number): Promise<void> {
    const { listing, counts } = this;
    const { manager, signal, units } = listing;
    const counted = this.#counted().filter(({ pid }) => pid !== null);
    const limit = pastLinesPerUnit * counted.length;
    const [events, output] = await Promise.all([
      readJournal(
        manager,
        { events: units.length > 0 ? units.map(({ address }) => address) : 'all' },
        pastEvents,
        signal,
      ),
      limit > 0 ? readJournal(manager, { output: counted.map(({ address }) => address) }, limit, signal) : null,
    ]);
    this.access = events.access;
    for (const entry of events.entries) this.exits.read(entry, false);
    const lines = output?.entries ?? [];
    if (lines.length >= limit) for (const unit of counted) counts.markUnseenStart(this.#writerOf(unit));
    for (const entry of lines) {
      const unit = listing.unitAt(entry.unit);
      if (unit?.invocation === entry.invocation && entry.time <= began)
        counts.addPast(this.#writerOf(unit), linesOf(entry));
    }
    this.#countsFrom = manager.machine.clock.now();
    if (this.access !== 'none' && (this.isWatching || counted.length > 0))
      this.#follower = new JournalFollower({ time: began }, (entry) => this.#take(entry));
  }

  #take(entry: JournalEntry): void {
    const { listing, counts, exits } = this;
    const unit = listing.unitAt(entry.unit);
    if (entry.kind === 'dropped') {
      const cut = this.#counted().filter(({ address }) => wasDroppedFrom(entry, listing.manager, address));
      for (const one of cut) counts.markGap(this.#writerOf(one));
    } else if (entry.kind === 'event' && listing.selection.has(entry.unit)) {
      listing.distrust();
      // An instance may come and go between two listings.
      if (listing.selection.typed.length > 0) listing.selection.remember(entry.unit);
      exits.read(entry, true);
    } else if (entry.kind === 'output' && unit) {
      exits.beforeOutput(entry);
      if (entry.time < this.#countsFrom) counts.addPast(this.#writerOf(unit), linesOf(entry));
      else counts.add(this.#writerOf(unit), linesOf(entry));
    }
  }
}
