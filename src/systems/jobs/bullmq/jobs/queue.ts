import type { Member } from '../../../kit/redis-members.ts';
import type { RedisLink } from '../../../redis/reader.ts';
import type { Counts, Meta } from '../counts.ts';
import type { QueueKeys } from '../keys.ts';

/** What listing and changing jobs need of a queue that is being watched. */
export type BullQueue = {
  readonly link: RedisLink;
  readonly keys: QueueKeys;
  readonly meta: Meta;
  readonly label: string;
  readonly counts: Counts | null;
  /** Has its counts read at the next poll. */
  wake(): void;
  /** Looks up when these jobs failed by the server's clock, for `failedAt`. */
  findFailures(ids: readonly string[]): Promise<void>;
  /** When a job failed, on our clock, given the time that its worker stamped. */
  failedAt(id: string, stampedMs: number): number;
};

/** A job's id in its list or set. */
export type BullRef = Member & {
  readonly id: string;
  readonly part: string;
  /** Its creation time and attempts: a custom id can be used again, and a job that is retried keeps its id. */
  readonly check: string;
  readonly parentKey: string | null;
};
