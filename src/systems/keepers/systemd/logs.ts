import { unique } from '../../../collections.ts';
import { SourceError } from '../../../errors.ts';
import { type LogEntry, levels } from '../../../model/log-entry.ts';
import type { LogRequest } from '../../../model/source.ts';
import { GapNotices } from '../../../process/output/follower.ts';
import { LineSplitter } from '../../../process/output/lines.ts';
import { formatList } from '../../../text/format.ts';
import { asAmount } from '../../../text/wire.ts';
import type { Matchers } from '../../kit/output-matchers.ts';
import { writerOf } from '../../kit/slots/observe.ts';
import { LiveEntries, storedEntries, type TimedLine } from '../../kit/stream-logs.ts';
import { type JournalEntry, JournalFollower, noPermission, readJournal, wasDroppedFrom } from './journal.ts';
import type { Listing } from './listing.ts';

/** An entry may have many lines, as a stack trace has. */
const linesPerEntry = 2;
const spareLines = 200;
const mostLines = 100_000;

export function linesOf({ message }: JournalEntry): string[] {
  return new LineSplitter().push(`${message}\n`);
}

function timedLines(listing: Listing, entry: JournalEntry): TimedLine[] {
  const unit = listing.unitAt(entry.unit);
  if (!unit || entry.kind !== 'output') return [];
  const { host, clock } = listing.manager.machine;
  // A worker's row goes by its main process, also where a child does the printing.
  const pid = listing.runOf(entry.invocation)?.pid ?? entry.pid;
  const writer = { ...writerOf(unit), host, pool: unit.instance, pid };
  // Syslog's priorities are our levels, counted from 0.
  const level = Math.min(levels.debug, Math.floor(asAmount(entry.fields.PRIORITY) ?? 6) + 1);
  return linesOf(entry).map((text) => ({ writer, text, level, time: clock.toLocal(entry.time) }));
}

type Following = { readonly follower: JournalFollower; listing: Listing; request: LogRequest };

/** The workers' output as log entries. It keeps its place in the journal across connections. */
export class JournalLogs {
  #following: Following | null = null;
  readonly #gaps = new GapNotices();

  constructor(private readonly matchers: Matchers) {}

  async open(listing: Listing, request: LogRequest): Promise<readonly LogEntry[]> {
    if (this.#following && this.#following.listing !== listing && request.live) {
      // What was written while the link was down comes as live entries.
      Object.assign(this.#following, { listing, request });
      this.follow(listing);
      return [];
    }
    const { manager, signal, units } = listing;
    const askedAt = manager.machine.clock.now();
    const limit = Math.min(mostLines, request.history * linesPerEntry + spareLines);
    const output = units.map(({ address }) => address);
    const { entries, access } =
      output.length > 0 ? await readJournal(manager, { output }, limit, signal) : { entries: [], access: 'all' };
    if (access === 'none' || (access === 'own' && entries.length === 0)) throw new SourceError(noPermission);
    if (access === 'own') request.notice(`only the output of this user's processes is shown: ${noPermission}`);
    const elsewhere = unique(units.flatMap(({ service, outputGoesTo }) => (outputGoesTo === null ? [] : service)));
    if (elsewhere.length > 0)
      request.notice(
        `the StandardOutput of ${formatList(elsewhere)} is not the journal; for a file, add file:///PATH as a source`,
      );
    for (const entry of entries) this.#noteDropped(listing, request, entry);
    if (request.live) this.#begin(listing, request, entries.at(-1) ?? { time: askedAt - 1000 });
    const lines = entries.flatMap((entry) => timedLines(listing, entry));
    const history = storedEntries(this.matchers, lines);
    if (entries.length >= limit && history.length < request.history)
      request.notice(`only the journal's last ${limit} lines were read`);
    return history.slice(-request.history);
  }

  /** Call it in each poll. */
  follow(listing: Listing): void {
    if (this.#following?.listing !== listing || listing.units.length === 0) return;
    const output = listing.units.map(({ address }) => address);
    this.#following.follower.follow(listing.manager, { output }, listing.addedSince, listing.signal);
  }

  #begin(listing: Listing, request: LogRequest, last: ConstructorParameters<typeof JournalFollower>[0]): void {
    const entries = new LiveEntries(this.matchers, (entry) => following.request.live?.(entry));
    const follower = new JournalFollower(last, (entry) => {
      this.#noteDropped(following.listing, following.request, entry);
      entries.add(timedLines(following.listing, entry));
    });
    const following: Following = { follower, listing, request };
    this.#following = following;
    this.follow(listing);
  }

  #noteDropped({ units, manager }: Listing, request: LogRequest, entry: JournalEntry): void {
    const unit = entry.kind === 'dropped' && units.find(({ address }) => wasDroppedFrom(entry, manager, address));
    if (unit && this.#gaps.isDue(unit.service))
      request.notice(`the journal dropped lines of ${unit.service}; raise its LogRateLimitBurst`);
  }
}
