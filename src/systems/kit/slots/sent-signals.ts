import type { StopProgress } from '../../../process/stop/tree-stop.ts';
import { asAmount, asFields, type Fields } from '../../../text/wire.ts';
import type { Command } from '../../profiles/command.ts';
import { JsonlStore } from '../jsonl-store.ts';
import { type Run, runId } from './run.ts';

/** A run that was asked to leave. */
export type SentSignal = Run & {
  readonly version: 2;
  /** Tells its daemon from others, such as replicas of a container, whose runs may look just the same. */
  readonly daemon: string;
  /** When it was signalled, on our clock. */
  readonly at: number;
  /** Its slot was starting then. */
  readonly wasStarting: boolean;
  /** Its worker is a child of the slot's process. */
  readonly wrapped: boolean;
  /** Its slot was to stay empty. */
  readonly isForGood?: boolean;
  /** Who in its process tree has had a signal. Only where that can be seen. */
  readonly tree?: StopProgress;
};

function isPid(value: unknown): boolean {
  return Number.isInteger(value) && (value as number) > 0;
}

function parseTree(value: unknown): StopProgress | undefined {
  const { members, groups, at } = asFields(value) ?? {};
  const hasPids = Array.isArray(members) && members.every((member) => isPid(asFields(member)?.pid));
  return hasPids && Array.isArray(groups) && groups.every(isPid) && asAmount(at) ? (value as StopProgress) : undefined;
}

function parseSentSignal(fields: Fields): SentSignal | null {
  const { version, daemon, address } = fields;
  const [pid, start, at] = [fields.pid, fields.start, fields.at].map(asAmount);
  if (version !== 2 || typeof daemon !== 'string' || typeof address !== 'string' || !pid || !start || !at) return null;
  const [wasStarting, wrapped] = [fields.wasStarting === true, fields.wrapped === true];
  const isForGood = fields.isForGood === true;
  return { version, daemon, address, pid, start, at, wasStarting, wrapped, isForGood, tree: parseTree(fields.tree) };
}

/** The slot's own process held no job: its child finishes that, or had gone before this one was signalled. */
export function wasOnlyWrapper(sent: SentSignal | undefined, command: Command | undefined): boolean {
  if (!sent?.tree) return false;
  if (command?.profile?.drain?.childFinishes) return true;
  return sent.wrapped && sent.tree.members.some(({ pid, signalled }) => pid === sent.pid && signalled);
}

function signalKey(daemon: string, run: Parameters<typeof runId>[0]): string {
  return `${daemon} ${runId(run)}`;
}

/**
 * A keeper shows a signalled process as running, and forgets it once it has gone. This file lets the next
 * hivetop on this account see who is draining, and keeps it from sending a second signal, which many workers
 * take as an order to drop their job.
 */
export class SentSignals extends JsonlStore<SentSignal> {
  /** `keeper` names the file: "pm2". */
  constructor(keeper: string) {
    super(`${keeper}-signals.jsonl`, parseSentSignal, (sent) => signalKey(sent.daemon, sent));
  }

  to(daemon: string, run: Parameters<typeof runId>[0]): SentSignal | undefined {
    return this.read().get(signalKey(daemon, run));
  }

  /** Oldest first. */
  of(daemon: string): SentSignal[] {
    return [...this.read().values()].filter((sent) => sent.daemon === daemon);
  }
}
