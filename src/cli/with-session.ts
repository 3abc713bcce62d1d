import { resolveSettings } from '../config/resolve.ts';
import type { Settings } from '../config/settings.ts';
import { exitCodes, SourceError } from '../errors.ts';
import type { Snapshot } from '../fleet/snapshot.ts';
import { isPending } from '../model/pending.ts';
import { Session, type SessionOptions } from '../session.ts';
import { formatDate, formatWhen } from '../text/format.ts';
import type { CommonFlags } from './command.ts';
import { notify } from './output.ts';
import { showProgress } from './progress.ts';

/** Opens the sources that the command line stands for, and closes them when `work` ends. */
export async function withSession(
  { operands, flags }: { readonly operands: readonly string[]; readonly flags: CommonFlags & { readonly at?: string } },
  given: SessionOptions | ((settings: Settings) => SessionOptions),
  work: (session: Session) => Promise<number>,
): Promise<number> {
  const settings = await resolveSettings(operands, flags);
  const options = typeof given === 'function' ? given(settings) : given;
  const session = await Session.open(settings, { ...options, at: flags.at });
  if (session.isReplay && !options.logsOnly) {
    const { time } = session.fleet.snapshot;
    notify(`as recorded at ${formatDate(time)}, ${formatWhen(time, Date.now())}`);
  } else if (options.once) showProgress(session);
  try {
    return await work(session);
  } finally {
    session.close();
  }
}

/** Names each source that fails, and gives the exit code. It throws when none is left to show. */
export async function reportFailures(session: Session): Promise<number> {
  const failures = await session.failures();
  if (session.statuses().every(({ state }) => state === 'retrying')) throw new SourceError(failures.join('; '));
  for (const failure of failures) notify(failure);
  return failures.length > 0 ? exitCodes.source : exitCodes.done;
}

export function printNotices({ sources, origins, findings }: Snapshot): void {
  for (const { name, notices } of sources) for (const notice of notices) notify(`${name}: ${notice}`);
  for (const { name, searching } of sources)
    if (searching) notify(`${name}: the search did not finish, so there may be more`);
  for (const { kind, scope, text } of findings)
    if (scope === 'source' && (kind === 'empty' || kind === 'unreadable')) notify(text);
  for (const { source, observation } of origins) {
    if (isPending(observation, 'rates') && !observation.notices?.length)
      notify(`${source}: some ${observation.system.name} figures need a longer --window`);
  }
}

/** A dead stream must not pass for a quiet one. */
export function reportLinks({ fleet }: Session, notice: (text: string) => void): void {
  let before = fleet.whole().sources;
  fleet.subscribe(() => {
    const { sources } = fleet.snapshot;
    for (const [at, { name, state, error }] of sources.entries()) {
      if (state === before[at]?.state) continue;
      if (state === 'connected') notice(`${name}: connected`);
      else if (error) notice(`${name}: ${error}${state === 'retrying' ? ' (retrying)' : ''}`);
    }
    before = sources;
  });
}
