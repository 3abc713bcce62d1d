import { appendFileSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { asAmount, parseFields } from '../../text/wire.ts';
import { runId } from './slots.ts';

/** A run of a slot that was asked to leave. */
export type Departure = {
  /** The daemon's pid. */
  readonly daemon: number;
  readonly address: string;
  readonly pid: number;
  readonly start: number;
  /** When it was last signalled, on our clock. */
  readonly at: number;
  /** The processes that have had their signal. */
  readonly signalled: readonly number[];
  /** Those of them that work behind a wrapper. */
  readonly workers: readonly number[];
  /** The process groups in which its children may live on. Empty for another machine. */
  readonly groups: readonly number[];
};

/** Past this many, the older half is forgotten. */
const maxDepartures = 2000;

function asPids(value: unknown): number[] {
  return Array.isArray(value) ? value.filter((pid) => Number.isInteger(pid) && pid > 1) : [];
}

function parseDeparture(line: string): Departure[] {
  const fields = parseFields(line) ?? {};
  const [daemon, pid, start, at] = [fields.daemon, fields.pid, fields.start, fields.at].map(asAmount);
  if (!daemon || !pid || !start || !at || typeof fields.address !== 'string') return [];
  const [signalled, workers, groups] = [asPids(fields.signalled), asPids(fields.workers), asPids(fields.groups)];
  return [{ daemon, address: fields.address, pid, start, at, signalled, workers, groups }];
}

/**
 * Supervisord shows a signalled process as RUNNING, and forgets it once it has gone. This file lets the next
 * hivetop on this account see who is draining, and keeps it from sending a second signal, which many workers
 * take as an order to drop their job.
 */
export class SignalBook {
  readonly #departures = new Map<string, Departure>();
  #readSize = 0;

  constructor(private readonly file: string) {}

  /** By run id, oldest first. */
  read(): ReadonlyMap<string, Departure> {
    try {
      const size = statSync(this.file, { throwIfNoEntry: false })?.size ?? 0;
      if (size === this.#readSize) return this.#departures;
      this.#readSize = size;
      for (const departure of readFileSync(this.file, 'utf8').split('\n').flatMap(parseDeparture)) {
        this.#departures.set(runId(departure), departure);
      }
    } catch {
      // What this process has noted itself still holds.
    }
    return this.#departures;
  }

  note(departure: Departure): void {
    this.read();
    this.#departures.set(runId(departure), departure);
    try {
      mkdirSync(dirname(this.file), { recursive: true, mode: 0o700 });
      if (this.#departures.size > maxDepartures) this.#shorten();
      appendFileSync(this.file, `${JSON.stringify(departure)}\n`, { mode: 0o600 });
    } catch {
      // The signal has gone out, so the restart goes on. The audit file, in the same folder, reports the trouble.
    }
  }

  #shorten(): void {
    for (const id of [...this.#departures.keys()].slice(0, -maxDepartures / 2)) this.#departures.delete(id);
    writeFileSync(this.file, [...this.#departures.values()].map((kept) => `${JSON.stringify(kept)}\n`).join(''));
  }
}
