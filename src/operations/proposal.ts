import { unique } from '../collections.ts';
import { describeError, HivetopError, UsageError } from '../errors.ts';
import type { Origin } from '../fleet/snapshot.ts';
import type { PlannedWrite, Refusal } from '../model/write.ts';
import { isRefusal } from '../model/write.ts';
import type { Session } from '../session.ts';
import { cleanName } from '../text/clean.ts';
import { withDeadline } from '../time.ts';
import { admit, contextLine, type Preview, record, staleRefusal } from './gate.ts';

const planDeadlineMs = 20_000;
const applyDeadlineMs = 3_600_000;

/** A write that has been worked out and awaits a yes: a scale, or an action on a queue or on workers. */
export type Proposal = Preview & {
  /** Makes the write. Gives sentences on what was seen, or throws a HivetopError. */
  apply(progress?: (note: string) => void, cancel?: AbortSignal): Promise<string[]>;
};

export type ProposalOptions = { readonly allowDowntime?: boolean };

export type Request = {
  readonly action: string;
  readonly title: string;
  readonly subject: string;
  /** Applied in order, stopping at the first failure. */
  readonly parts: readonly { readonly origin: Origin; plan(): Promise<PlannedWrite | Refusal> }[];
  /** Downtime that only the whole request causes. */
  readonly downtime?: string;
};

/** Bounds a question to a source, and turns any failure into one line. */
export async function ask<T>(origin: Origin, question: () => Promise<T>): Promise<T> {
  if (origin.stale) throw new UsageError(staleRefusal(origin));
  try {
    return await withDeadline(planDeadlineMs, question);
  } catch (error) {
    throw asFailure(error);
  }
}

function asFailure(error: unknown): HivetopError {
  return error instanceof HivetopError ? error : new HivetopError(cleanName(describeError(error), 500));
}

export async function propose(session: Session, request: Request, options: ProposalOptions): Promise<Proposal> {
  const { action, title, subject, parts } = request;
  const changes = await Promise.all(
    parts.map(async ({ origin, plan }) => {
      const change = await ask(origin, plan);
      if (isRefusal(change)) throw new UsageError(change.refusal);
      return change;
    }),
  );
  const sources = unique(parts.map((part) => part.origin.source));
  const reasons = unique(changes.flatMap((change) => change.downtime ?? []));
  const downtime = reasons.length > 0 || request.downtime === undefined ? reasons : [request.downtime];
  const effects = unique(changes.flatMap((change) => change.effects));
  const refused = downtime.length > 0 && !options.allowDowntime;
  const preview: Preview = {
    title,
    subject,
    lines: [
      contextLine(session.settings, sources),
      ...effects.map((text, at) => ({ label: at === 0 ? 'Effect' : '', text })),
    ],
    warnings: unique([...changes.flatMap((change) => change.warnings ?? []), ...(refused ? [] : downtime)]),
    refusal: refused
      ? `${downtime.map((text) => text.replace(/\.$/, '')).join('; ')}; accept that with --allow-downtime`
      : null,
    causesDowntime: downtime.length > 0,
  };

  async function apply(progress: (note: string) => void = () => {}, cancel?: AbortSignal): Promise<string[]> {
    admit(session, preview);
    const lost = session.fleet.whole().origins.find((origin) => origin.stale && sources.includes(origin.source));
    if (lost) throw new UsageError(staleRefusal(lost));
    const entry = { action, subject, sources };
    const notice = record(session, { ...entry, outcome: 'started', detail: effects.join(' ') });
    const results: string[] = [];
    try {
      for (const change of changes) {
        results.push(await withDeadline(applyDeadlineMs, (signal) => change.apply(signal, progress), cancel));
      }
    } catch (error) {
      const failure = cancel?.aborted
        ? new HivetopError('interrupted; what was already asked for may still happen')
        : asFailure(error);
      if (results.length > 0) failure.message += ` (done before that: ${results.join(' ')})`;
      record(session, { ...entry, outcome: 'failed', detail: failure.message });
      throw failure;
    } finally {
      session.hurry();
    }
    record(session, { ...entry, outcome: 'done', detail: results.join(' ') });
    return notice === null ? results : [...results, notice];
  }

  return { ...preview, apply };
}
