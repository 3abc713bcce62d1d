import { asAmount, type Fields } from '../../../text/wire.ts';
import { JsonlStore } from '../../kit/jsonl-store.ts';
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

function asPids(value: unknown): number[] {
  return Array.isArray(value) ? value.filter((pid) => Number.isInteger(pid) && pid > 1) : [];
}

function parseDeparture(fields: Fields): Departure | null {
  const [daemon, pid, start, at] = [fields.daemon, fields.pid, fields.start, fields.at].map(asAmount);
  if (!daemon || !pid || !start || !at || typeof fields.address !== 'string') return null;
  const [signalled, workers, groups] = [asPids(fields.signalled), asPids(fields.workers), asPids(fields.groups)];
  return { daemon, address: fields.address, pid, start, at, signalled, workers, groups };
}

/**
 * Supervisord shows a signalled process as RUNNING, and forgets it once it has gone. This file lets the next
 * hivetop on this account see who is draining, and keeps it from sending a second signal, which many workers
 * take as an order to drop their job.
 */
export class SignalBook extends JsonlStore<Departure> {
  constructor() {
    super('supervisord-signals.jsonl', parseDeparture, runId);
  }
}
