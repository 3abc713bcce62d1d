import { UsageError } from '../errors.ts';
import type { WorkerPart, WorkerRow } from '../fleet/snapshot.ts';
import { hasProcess, workerLabel } from '../fleet/workers.ts';
import { type WorkerActionName, workerActionNames } from '../model/controls.ts';
import type { Session } from '../session.ts';
import { formatList, plural } from '../text/format.ts';
import { type Proposal, type ProposalOptions, prepare, propose, type Request } from './proposal.ts';
import { findService, findWorkers, hasPid, type Target } from './targets.ts';

type ActionWords = {
  /** Begins the preview's title, and is followed by the workers. */
  readonly title: string;
  /** For a menu. */
  readonly note: string;
  /** The worker takes no jobs afterwards. */
  readonly takesOut?: true;
  /** It needs a number, `by`. */
  readonly takesCount?: true;
};

export const workerActions: Readonly<Record<WorkerActionName, ActionWords>> = {
  quiet: { title: 'Quiet', note: 'take no new job', takesOut: true },
  resume: { title: 'Resume', note: 'take jobs again after being quieted' },
  dump: { title: 'Dump the threads of', note: 'write what each thread is doing to the log' },
  start: { title: 'Start', note: 'start a worker that is stopped' },
  stop: { title: 'Stop', note: 'finish the work in hand and leave', takesOut: true },
  kill: { title: 'Kill', note: 'end it now, whatever it is doing', takesOut: true },
  grow: { title: 'Grow the pool of', note: 'run more jobs at once', takesCount: true },
  shrink: { title: 'Shrink the pool of', note: 'run fewer jobs at once', takesCount: true },
  'enable-events': { title: 'Turn task events on for', note: 'report each task: errors, tracebacks and durations' },
  'disable-events': { title: 'Turn task events off for', note: 'stop reporting each task' },
};

export type WorkerActionOptions = ProposalOptions & { readonly by?: number };

export function partFor(session: Session, row: WorkerRow, action: WorkerActionName): WorkerPart | undefined {
  return row.parts.find(({ origin }) => session.controls(origin).workerActions?.[action]);
}

function suits(row: WorkerRow, action: WorkerActionName): boolean {
  return hasProcess(row) !== (action === 'start');
}

/** The actions that its systems offer for a worker in this state. */
export function workerActionsFor(session: Session, row: WorkerRow): WorkerActionName[] {
  return workerActionNames.filter((action) => suits(row, action) && partFor(session, row, action));
}

/** Some systems act on a pid although they cannot say which row has it. */
function killUnlisted(session: Session, { service: name, pid }: Target): Request | undefined {
  if (name === undefined || pid === undefined) return undefined;
  const service = findService(session.fleet.whole(), name);
  const origin = service.origins.find((candidate) => session.controls(candidate).killByPid);
  const kill = origin && session.controls(origin).killByPid;
  if (!origin || !kill || service.workers.some((row) => hasPid(row, pid))) return undefined;
  const parts = [{ origin, plan: () => kill(service.name, pid) }];
  return { action: 'kill', title: `Kill pid ${pid} of ${service.label}`, subject: service.label, parts };
}

function requestFor(session: Session, action: WorkerActionName, target: Target, by: number): Request {
  const fleet = session.fleet.whole();
  const { title, takesOut } = workerActions[action];
  const suited = findWorkers(fleet, target).filter((row) => suits(row, action));
  const offered = suited.filter((row) => partFor(session, row, action));
  // With --all, a harmless action is meant for the systems that have it.
  const rows = target.all && !takesOut && offered.length > 0 ? offered : suited;
  const [first] = rows;
  if (!first)
    throw new UsageError(action === 'start' ? 'those workers are all running' : 'none of those workers is running');

  const parts = rows.map((row): Request['parts'][number] => {
    const part = partFor(session, row, action);
    const plan = part && session.controls(part.origin).workerActions?.[action];
    if (!part || !plan) {
      const systems = formatList(row.parts.map(({ origin }) => origin.observation.system.name));
      throw new UsageError(`${systems} has no "${action}" for worker ${workerLabel(row)}`);
    }
    return { origin: part.origin, plan: () => plan(part.worker, by) };
  });

  const chosen = new Set(rows);
  const services = fleet.services.filter((service) => service.workers.some((row) => chosen.has(row)));
  const names = services.map((service) => service.label);
  return {
    action,
    title: `${title} ${rows.length === 1 ? workerLabel(first) : plural(rows.length, 'worker')} of ${formatList(names)}`,
    subject: names.length === 1 ? (names[0] ?? '') : 'all',
    parts,
    takesOut: takesOut ? rows : [],
  };
}

export async function proposeWorkerAction(
  session: Session,
  action: WorkerActionName,
  target: Target,
  options: WorkerActionOptions = {},
): Promise<Proposal> {
  const request =
    (action === 'kill' && killUnlisted(session, target)) || requestFor(session, action, target, options.by ?? 1);
  const keys = new Set(request.parts.map(({ origin }) => origin.key));
  await prepare(
    session,
    session.fleet.whole().origins.filter(({ key }) => keys.has(key)),
    request.takesOut,
  );
  return propose(session, request, options);
}
