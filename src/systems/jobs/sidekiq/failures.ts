import type { Failure } from '../../kit/failure-log.ts';
import { keepUnchanged } from '../../kit/unchanged.ts';
import { RecentFailures, servicesByQueue } from './error-shares.ts';
import type { JobSet, OnJob } from './job-set.ts';
import type { Keyspace } from './keyspace.ts';
import type { Roster } from './roster.ts';
import { fingerprint } from './score-index.ts';
import { describeFailure, newestFailures, type StoredFailure } from './stored-failures.ts';

/** How long the log history waits for the retry set to be read. */
const historyWaitMs = 7000;

/** The log stream that all installations share. */
export type FailureStream = {
  /** On our clock. Infinite while nobody follows it. */
  followedSince(): number;
  send(failure: Failure): void;
  /** A service's name as it is shown. */
  serviceLabel(name: string): string;
};

const ownersOf = keepUnchanged(servicesByQueue);

/** Sidekiq keeps no logs in Redis, but it keeps its failures. They stand in for logs, and tell whose the errors are. */
export class Failures {
  readonly recent = new RecentFailures();

  constructor(
    private readonly space: Keyspace,
    private readonly roster: Roster,
    private readonly stream: FailureStream,
  ) {}

  readonly take: OnJob = ({ set, entry, text, isNew }) => {
    const time = entry.time - this.roster.skewMs;
    if (this.recent.isRecent(time, this.space.link.now())) this.recent.add(fingerprint(entry), entry.queue, time);
    const since = this.stream.followedSince();
    if (Number.isFinite(since) && (isNew || this.space.toLocal(time) >= since))
      this.stream.send(this.#failure(describeFailure(set, entry, text)));
  };

  async history(
    sets: readonly JobSet[],
    count: number,
    notice: (text: string) => void,
  ): Promise<{ failures: Failure[]; total: number }> {
    const retries = sets.filter(({ state }) => state === 'retry');
    await Promise.all(retries.map((set) => set.catchUp(historyWaitMs, this.roster.workerNow)));
    for (const { gap, state, size } of sets)
      if (gap && (state === 'retry' || size === null)) notice(`Sidekiq: some stored failures are missing: ${gap}`);
    const failures = (await newestFailures(this.space, sets, count)).map((failure) => this.#failure(failure));
    return { failures, total: sets.reduce((sum, { size }) => sum + (size ?? 0), 0) };
  }

  /** A failure does not say who ran it, so it goes to a service only if no other serves its queue. */
  #failure({ time, queue, message }: StoredFailure): Failure {
    const { space, roster } = this;
    return {
      time: Math.max(0, Math.min(1e14, space.toLocal(time - roster.skewMs))),
      service: this.stream.serviceLabel(ownersOf(roster.workers).get(queue) ?? (space.namespace || 'sidekiq')),
      message,
      failure: { queue },
    };
  }
}
