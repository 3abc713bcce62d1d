import { groupBy, sumKnown, unique } from '../../../../collections.ts';
import { HivetopError } from '../../../../errors.ts';
import { asPid } from '../../../../process/pid.ts';
import { asAmount, asFields, asName, type Fields } from '../../../../text/wire.ts';
import type { RedisLink } from '../../../redis/reader.ts';
import type { Roster } from '../roster.ts';
import { unknownTask } from '../task-events.ts';
import type { Pool, Worker } from '../worker.ts';
import type { Answer, Mailbox } from './mailbox.ts';

const answerMs = 1500;

function listOf(value: unknown): Fields[] {
  return Array.isArray(value) ? value.map(asFields).filter((item) => item !== null) : [];
}

/** From the answer to `active_queues`. */
export function queueNames(answer: unknown): string[] {
  return listOf(answer).flatMap(({ name }) => (typeof name === 'string' ? name : []));
}

/** How many tasks it has started, from the answer to `stats`. */
export function startedIn(stats: Fields): number {
  return sumKnown(Object.values(asFields(stats.total) ?? {}).map(asAmount)) ?? 0;
}

/** From the answer to `stats`, whose `max-concurrency` does not follow a pool that has been resized. */
export function poolOf(stats: Fields): Pool | null {
  const { processes, 'max-concurrency': most } = asFields(stats.pool) ?? {};
  const pids = Array.isArray(processes) ? processes.flatMap((pid) => asPid(pid) ?? []) : [];
  const ceiling = asAmount(asFields(stats.autoscaler)?.max);
  if (ceiling) return { kind: 'autoscale', size: ceiling, pids };
  if (pids.length > 0) return { kind: pids[0] === stats.pid ? 'solo' : 'prefork', size: pids.length, pids };
  const size = asAmount(most);
  return size ? { kind: 'other', size, pids } : null;
}

/** Asks every worker for its pool, its queues and its running tasks. */
export class Survey {
  /** Why the last one could not be made. */
  failure: string | null = null;
  /** When every worker that listens last answered. */
  completedAt = 0;
  #askedAt = 0;
  #underWay: Promise<void> | null = null;
  #keptUpUntil: number;
  readonly #periodMs: number;

  constructor(
    private readonly mailbox: Mailbox,
    private readonly roster: Roster,
    { inspect, acting, intervalMs = 0 }: Pick<RedisLink, 'inspect' | 'acting' | 'intervalMs'>,
  ) {
    this.#keptUpUntil = inspect || acting ? Number.POSITIVE_INFINITY : 0;
    this.#periodMs = Math.max(2000, intervalMs);
  }

  /** Answers from before this time say nothing of the present. */
  get answersSince(): number {
    return Date.now() - 3 * this.#periodMs;
  }

  /** Call it in each poll. It asks only where the user has opted in, or an action is under way. */
  async keepUp(): Promise<void> {
    // Polls are not punctual, so what is nearly due counts as due.
    if (Date.now() < this.#keptUpUntil) return this.runEvery(0.9 * this.#periodMs);
    for (const worker of this.roster.present) if (!worker.hasHeartbeats) worker.setPeriod(null);
  }

  keepUpFor(ms: number): void {
    this.#keptUpUntil = Math.max(this.#keptUpUntil, Date.now() + ms);
  }

  /** Unless one began within `ms`. */
  runEvery(ms: number): Promise<void> {
    return this.#underWay ?? (Date.now() - this.#askedAt < ms ? Promise.resolve() : this.run());
  }

  /** Resolves with answers to questions that were asked after the call. */
  async run(): Promise<void> {
    while (this.#underWay) await this.#underWay;
    this.#askedAt = Date.now();
    this.#underWay = this.#ask().finally(() => {
      this.#underWay = null;
    });
    await this.#underWay;
  }

  async #ask(): Promise<void> {
    const askedAt = this.#askedAt;
    try {
      // With `safe`, a task's arguments stay out of the answer.
      const questions = [['stats'], ['active_queues'], ['active', { safe: true }]] as const;
      const { answers, isComplete } = await this.mailbox.ask(questions, { timeoutMs: answerMs });
      const [stats, queues, active] = answers.map((some) => groupBy(some, ({ node }) => node));
      for (const [node, own] of stats ?? []) this.#take(own, queues?.get(node) ?? [], active?.get(node) ?? [], askedAt);
      this.failure = null;
      if (!isComplete) return;
      this.completedAt = askedAt;
      // It no longer listens, and for one without heartbeats nothing else would tell.
      for (const worker of this.roster.listening)
        if (!worker.hasHeartbeats && worker.heardAt < askedAt) worker.offlineAt = askedAt;
    } catch (error) {
      if (!(error instanceof HivetopError)) throw error;
      this.failure = error.message;
    }
  }

  /** Takes the answers of the workers of one name. Only `stats` says which of them is speaking. */
  #take(stats: readonly Answer[], queues: readonly Answer[], active: readonly Answer[], askedAt: number): void {
    if (queues.length !== stats.length || active.length !== stats.length) return;
    const now = Date.now();
    const queueLists = queues.map(({ value }) => queueNames(value).sort());
    const isAlike = unique(queueLists.map((names) => names.join('\n'))).length === 1;
    for (const { node, value } of stats) {
      const own = asFields(value) ?? {};
      const sender = this.roster.sender(node, own.pid, now);
      if (!sender) continue;
      const pool = poolOf(own);
      const isOwn = ({ worker_pid: pid }: Fields): boolean =>
        stats.length === 1 || [sender.pid, ...(pool?.pids ?? [])].includes(Number(pid));
      const tasks = active.flatMap((answer) => listOf(answer.value)).filter(isOwn);
      const processed = startedIn(own);
      const worker = this.roster.takeAnswer(
        sender,
        { at: now, stampedAt: now, active: tasks.length, processed },
        this.#periodMs,
      );
      const uptime = asAmount(own.uptime);
      if (uptime !== null) worker.startedAt ??= now - uptime * 1000;
      worker.answers = { at: askedAt, pool, queues: isAlike ? (queueLists[0] ?? []) : null };
      takeRunning(worker, tasks, askedAt);
    }
  }
}

/** Where task events have named the running tasks, only the names that they lack are added. */
function takeRunning(
  { running, sendsEvents, latest, hasHeartbeats }: Worker,
  tasks: readonly Fields[],
  askedAt: number,
): void {
  const aheadMs = latest && hasHeartbeats ? latest.stampedAt - latest.at : 0;
  if (!sendsEvents) running.clear();
  for (const { id, name, time_start: began } of tasks) {
    const startedAt = Math.min(askedAt, (asAmount(began) ?? askedAt / 1000) * 1000 - aheadMs);
    // A task that has only just begun may have ended since, and its events have then come and gone.
    if (typeof id !== 'string' || (sendsEvents && !running.has(id) && askedAt - startedAt < answerMs)) continue;
    running.set(id, { name: asName(name) ?? unknownTask, startedAt });
  }
}
