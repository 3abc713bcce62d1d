import { HivetopError } from '../../../../errors.ts';
import type { WorkerObservation } from '../../../../model/observation.ts';
import type { Refusal } from '../../../../model/write.ts';
import { cleanName } from '../../../../text/clean.ts';
import { asFields, asName } from '../../../../text/wire.ts';
import type { RedisLink } from '../../../redis/reader.ts';
import type { Bindings } from '../bindings.ts';
import type { Roster } from '../roster.ts';
import type { Worker } from '../worker.ts';
import type { Mailbox, Question } from './mailbox.ts';
import type { Survey } from './survey.ts';
import type { Suspensions } from './suspensions.ts';

/** What the actions on one Celery work with. */
export type Remote = {
  readonly link: RedisLink;
  readonly prefix: string;
  readonly bindings: Bindings;
  readonly roster: Roster;
  readonly mailbox: Mailbox;
  readonly survey: Survey;
  readonly suspensions: Suspensions;
};

/** How long an action waits for a worker to answer. */
export const answerTimeoutMs = 15_000;

export const forgetsOnReconnect =
  'Celery has a worker forget a resumed queue if it later loses its connection to Redis. Restart the workers when you can.';

/** The workers that get what is sent to this one, itself included. */
export function namesakesOf({ roster, survey }: Remote, { node }: Worker): Worker[] {
  return roster.listening.filter((other) => other.node === node && other.heardAt >= survey.completedAt);
}

export function sharedName(remote: Remote, worker: Worker): string | null {
  const { length } = namesakesOf(remote, worker);
  return length > 1
    ? `${length} workers are named ${cleanName(worker.node)}, and Celery cannot tell one alone; give each its own name with -n`
    : null;
}

/** The worker, if it can be sent anything. */
export function reach(remote: Remote, { id }: WorkerObservation): Worker | Refusal {
  const worker = remote.roster.find(id);
  if (!worker || worker.offlineAt !== null) return { refusal: 'it is shutting down, and takes no more requests' };
  const failure = remote.mailbox.refusal ?? remote.survey.failure;
  return failure ? { refusal: `Celery's workers cannot be asked: ${failure}` } : worker;
}

/** As `reach`, for a request that must not go to its namesakes too. */
export function reachAlone(remote: Remote, observed: WorkerObservation): Worker | Refusal {
  const worker = reach(remote, observed);
  const refusal = 'refusal' in worker ? null : sharedName(remote, worker);
  return refusal ? { refusal } : worker;
}

/** Gives each question's answers, one from every worker of this name. `timeoutMs` may be infinite. */
export async function askWorker(
  remote: Remote,
  worker: Worker,
  questions: readonly Question[],
  signal: AbortSignal,
  timeoutMs: number = answerTimeoutMs,
): Promise<unknown[][]> {
  const to = { node: worker.node, count: Math.max(1, namesakesOf(remote, worker).length) };
  const { answers, isComplete } = await remote.mailbox.ask(questions, { to, timeoutMs, signal });
  if (!isComplete) throw new HivetopError(`${cleanName(worker.node)} did not answer, and may yet do as it was asked`);
  return answers.map((some) => some.map(({ value }) => value));
}

/** What a worker said against a request. */
export function errorIn(answers: readonly unknown[] = []): string | undefined {
  return answers.map((answer) => asName(asFields(answer)?.error) ?? undefined).find(Boolean);
}
