import { unique } from '../collections.ts';
import { describeError, HivetopError, UsageError } from '../errors.ts';
import type { WholeFleet } from '../fleet/fleet.ts';
import type { Origin, ServiceRow, WorkerRow } from '../fleet/snapshot.ts';
import type { Drains, PlannedWrite, Refusal } from '../model/write.ts';
import { isRefusal } from '../model/write.ts';
import type { Session } from '../session.ts';
import { cleanName } from '../text/clean.ts';
import { formatList } from '../text/format.ts';
import { withDeadline } from '../time.ts';
import { type DrainOptions, judgeDrains } from './drains.ts';
import { admit, contextLine, joinRefusals, type Preview, record, type SystemRef, staleRefusal } from './gate.ts';
import { dutyLabels, leftUnserved } from './served.ts';

const planDeadlineMs = 20_000;
const applyDeadlineMs = 3_600_000;
const tidyUpMs = 15_000;

/** A write that has been worked out and awaits a yes: a scale, or an action on a queue or on workers. */
export type Proposal = Preview & {
  /** Further fields for the JSON events of its preview and its end. */
  readonly details?: object;
  /** Makes the write. Gives sentences on what was seen, or throws a HivetopError. */
  apply(progress?: (note: string) => void, cancel?: AbortSignal): Promise<string[]>;
};

export type ProposalOptions = DrainOptions & { readonly allowDowntime?: boolean };

export type Request = {
  readonly action: string;
  readonly title: string;
  readonly subject: string;
  /** Applied in order, stopping at the first failure. */
  readonly parts: readonly { readonly origin: SystemRef; plan(): Promise<PlannedWrite | Refusal> }[];
  /** Further sources that a part writes to. */
  readonly alsoWritesTo?: readonly { readonly source: string }[];
  /** The workers that it takes out of service, beside those that its parts name. */
  readonly takesOut?: readonly WorkerRow[];
};

/** Bounds a question to a source, and turns any failure into one line. */
export async function ask<T>(
  origin: SystemRef,
  question: (signal: AbortSignal) => Promise<T>,
  session: Session,
): Promise<T> {
  if (origin.stale) throw new UsageError(staleRefusal(origin));
  try {
    return await session.withDeadline(origin, planDeadlineMs, question);
  } catch (error) {
    throw asFailure(error);
  }
}

function asFailure(error: unknown): HivetopError {
  return error instanceof HivetopError ? error : new HivetopError(cleanName(describeError(error), 500));
}

/** The workers that the writes ask to stop, each with what is known of its draining. */
function stoppedBy(fleet: WholeFleet, request: Request, writes: readonly PlannedWrite[]): Map<WorkerRow, Drains> {
  const byId = new Map(
    writes.flatMap(({ stops }, at) =>
      (stops?.workerIds ?? []).map((id) => [`${request.parts[at]?.origin.key} ${id}`, stops?.drains] as const),
    ),
  );
  const stopped = new Map<WorkerRow, Drains>();
  for (const row of byId.size > 0 ? fleet.workers : []) {
    const drains = row.parts.map(({ origin, worker }) => byId.get(`${origin.key} ${worker.id}`)).find(Boolean);
    if (drains) stopped.set(row, drains);
  }
  return stopped;
}

/** Lets each system read what only a write to its workers needs. A read-only session makes none. */
export async function prepare(
  session: Session,
  origins: readonly Origin[],
  rows?: readonly WorkerRow[],
): Promise<void> {
  if (session.settings.readOnly) return;
  const parts = rows?.flatMap((row) => row.parts);
  await Promise.all(
    unique(origins).map((origin) => {
      const workers = parts?.flatMap((part) => (part.origin.key === origin.key ? part.worker : []));
      return ask(origin, async (signal) => session.controls(origin).prepare?.(signal, workers), session);
    }),
  );
}

export async function propose(session: Session, request: Request, options: ProposalOptions): Promise<Proposal> {
  const { action, title, subject, parts } = request;
  const changes = await Promise.all(
    parts.map(async ({ origin, plan }) => {
      const change = await ask(origin, plan, session);
      if (isRefusal(change)) throw new UsageError(change.refusal);
      return change;
    }),
  );
  const sources = unique(
    [...parts.map((part) => part.origin), ...(request.alsoWritesTo ?? [])].map(({ source }) => source),
  );
  const fleet = session.fleet.whole();
  const stopped = stoppedBy(fleet, request, changes);
  const servicesThatDrain = (drains: Drains): ServiceRow[] =>
    fleet.services.filter(({ workers }) => workers.some((row) => stopped.get(row) === drains));
  const drains = judgeDrains(session.settings, servicesThatDrain('unknown'), options);
  const out = new Set([...stopped.keys(), ...(request.takesOut ?? [])]);
  const unserved = out.size > 0 ? dutyLabels(leftUnserved(fleet, (row) => out.has(row))) : [];
  const reasons = unique(changes.flatMap((change) => change.downtime ?? []));
  const lossy = reasons.length > 0 ? [] : servicesThatDrain('no').map(({ label }) => label);
  const downtime = [
    ...(unserved.length > 0 ? [`${formatList(unserved)} would be left with no worker`] : []),
    ...(lossy.length > 0 ? [`the workers of ${formatList(lossy)} do not drain, so work in flight will be lost`] : []),
    ...reasons,
  ];
  const effects = unique(changes.flatMap((change) => change.effects));
  const refused = downtime.length > 0 && !options.allowDowntime;
  const preview: Preview = {
    title,
    subject,
    lines: [
      contextLine(session.settings, sources),
      ...effects.map((text, at) => ({ label: at === 0 ? 'Effect' : '', text })),
      ...drains.lines,
    ],
    warnings: unique([...changes.flatMap((change) => change.warnings ?? []), ...(refused ? [] : downtime)]),
    refusal: joinRefusals(
      refused
        ? `${downtime.map((text) => text.replace(/\.$/, '')).join('; ')}; accept that with --allow-downtime`
        : null,
      drains.refusal,
    ),
    drainQuestion: drains.drainQuestion,
    causesDowntime: downtime.length > 0,
  };

  async function apply(
    progress: (note: string) => void = () => {},
    cancel: AbortSignal = new AbortController().signal,
  ): Promise<string[]> {
    admit(session, preview);
    const lost = session.fleet.whole().origins.find((origin) => origin.stale && sources.includes(origin.source));
    if (lost) throw new UsageError(staleRefusal(lost));
    const entry = { action, subject, sources };
    const notice = record(session, { ...entry, outcome: 'started', detail: effects.join(' ') });
    const results: string[] = [];
    let tidying: Promise<unknown> | undefined;
    try {
      for (const change of changes) {
        const write = (signal: AbortSignal): Promise<string> => {
          const applying = change.apply(signal, progress);
          if (change.tidiesUp) tidying = applying;
          return applying;
        };
        results.push(await (change.stopsItself ? write(cancel) : withDeadline(applyDeadlineMs, write, cancel)));
      }
    } catch (error) {
      await withDeadline(tidyUpMs, async () => tidying).catch(() => {});
      const failure =
        cancel.aborted && !changes[results.length]?.stopsItself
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
