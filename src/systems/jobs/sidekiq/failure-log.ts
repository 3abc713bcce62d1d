import { type LogEntry, levels } from '../../../model/log-entry.ts';
import type { LogRequest } from '../../../model/source.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount } from '../../../text/format.ts';
import { mostBytes } from '../../../transports/redis/pages.ts';
import type { JobSet } from './job-set.ts';
import type { Keyspace } from './keyspace.ts';
import type { Namesakes } from './namesakes.ts';
import { Payload } from './payload.ts';
import type { Roster } from './roster.ts';
import type { Entry } from './segments.ts';
import { currentEntries, fetchJobs } from './stored-jobs.ts';

const maxHistory = 20_000;

/** Sidekiq keeps no logs in Redis, but it keeps its failures, and those are what one looks for. */
export class FailureLog {
  #services = { from: null as unknown, byQueue: new Map<string, string | null>() };

  constructor(
    private readonly space: Keyspace,
    private readonly roster: Roster,
    private readonly sets: readonly JobSet[],
    private readonly namesakes: Namesakes,
  ) {}

  /** Sends each failure that a refresh of the sets finds from now on, and those since `since` that it has yet to read. */
  follow(live: (entry: LogEntry) => void, since: number): void {
    for (const set of this.sets) {
      set.onJob = (entry, text, isFirstRead) => {
        if (!isFirstRead || this.#timeOf(entry) >= since) live(this.#logEntry(entry, new Payload(text)));
      };
    }
  }

  /** Oldest first. */
  async history({ history, notice }: LogRequest): Promise<LogEntry[]> {
    if (history === 0) return [];
    const entries = await currentEntries(this.sets);
    for (const { gap } of this.sets) if (gap) notice(`Sidekiq: some stored failures are missing: ${gap}`);
    let length = 0;
    const wanted = entries.slice(0, Math.min(history, maxHistory)).filter((entry) => {
      const fits = length < mostBytes;
      length += entry.length;
      return fits;
    });
    if (wanted.length < Math.min(history, entries.length)) {
      notice(
        `Sidekiq: showing the last ${formatCount(wanted.length)} of ${formatCount(entries.length)} stored failures`,
      );
    }
    const logs: LogEntry[] = [];
    for await (const batch of fetchJobs(this.space, wanted)) {
      for (const { entry, payload } of batch) logs.push(this.#logEntry(entry, payload));
    }
    return logs.reverse();
  }

  #timeOf({ time }: Entry): number {
    return Math.max(0, Math.min(1e14, this.space.toLocal(time - this.roster.skewMs)));
  }

  #logEntry(entry: Entry, payload: Payload): LogEntry {
    const { namespace } = this.space;
    const isDead = entry.set.state === 'dead';
    const fields = {
      jid: payload.id,
      queue: cleanName(entry.queue) || undefined,
      attempt: payload.attempts || undefined,
    };
    const outcome = `${isDead ? 'died' : 'failed'}${payload.error === null ? '' : `: ${payload.error}`}`;
    return {
      time: this.#timeOf(entry),
      level: levels.error,
      service: this.namesakes.service(namespace, this.#serviceFor(entry.queue) ?? (namespace || 'sidekiq')),
      host: null,
      pool: null,
      pid: null,
      message: `${payload.name} ${outcome} ${JSON.stringify(fields)}`,
    };
  }

  /** A failure does not say who ran it, so it goes to a service only if no other serves its queue. */
  #serviceFor(queue: string): string | null {
    const { live } = this.roster;
    if (this.#services.from !== live) {
      const byQueue = new Map<string, string | null>();
      for (const { beat, report } of live ?? []) {
        for (const name of beat.queues)
          byQueue.set(name, byQueue.has(name) && byQueue.get(name) !== report.service ? null : report.service);
      }
      this.#services = { from: live, byQueue };
    }
    return this.#services.byQueue.get(queue) ?? null;
  }
}
