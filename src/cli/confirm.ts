import { createInterface } from 'node:readline';
import { exitCodes, UsageError } from '../errors.ts';
import { admit, type Preview } from '../operations/gate.ts';
import type { Proposal, ProposalOptions } from '../operations/proposal.ts';
import type { Session, SessionOptions } from '../session.ts';
import type { commonFlags, FlagValues, Invocation } from './command.ts';
import type { writeFlags } from './flags.ts';
import { isoTime, print, printJson, tell } from './output.ts';
import { withSession } from './with-session.ts';

export type WriteFlags = FlagValues<typeof writeFlags>;

export function canAsk(): boolean {
  return Boolean(process.stdin.isTTY && process.stderr.isTTY);
}

/** Null on Ctrl-C, at the end of input, or when `cancel` aborts. */
export function askLine(prompt: string, cancel?: AbortSignal): Promise<string | null> {
  const reader = createInterface({ input: process.stdin, output: process.stderr, signal: cancel });
  return new Promise<string | null>((resolve) => {
    reader.on('close', () => resolve(null)).on('SIGINT', () => resolve(null));
    reader.question(prompt, (answer) => resolve(answer.trim()));
  }).finally(() => reader.close());
}

function isYes(answer: string | null): boolean {
  return /^y(es)?$/i.test(answer ?? '');
}

export function printEvent(event: string, fields: object): void {
  printJson({ time: isoTime(Date.now()), event, ...fields });
}

function formatPreview({ title, lines, warnings }: Preview): string {
  const rows = [...lines, ...warnings.map((text) => ({ label: 'Warning', text }))];
  return [title, ...rows.map(({ label, text }) => `  ${label.padEnd(9)} ${text}`)].join('\n');
}

/** Works out a write. If it hangs on whether the workers drain, and someone is there to say, asks that first. */
export async function planAsking<Plan extends Preview>(
  flags: WriteFlags & ProposalOptions,
  plan: (options: ProposalOptions) => Plan | Promise<Plan>,
): Promise<Plan> {
  const { allowDowntime = false, assumeDrains = false } = flags;
  const first = await plan({ allowDowntime, assumeDrains });
  if (!first.drainQuestion || assumeDrains || flags.yes || flags.dryRun || !canAsk()) return first;
  const answer = await askLine(`${first.drainQuestion} [y/N] `);
  return isYes(answer) ? plan({ allowDowntime, assumeDrains: true }) : first;
}

/** Shows the preview and gets a yes. Gives null to go ahead, else the exit code to end with. */
export async function confirm(
  session: Session,
  preview: Preview,
  flags: WriteFlags,
  details: object = {},
): Promise<number | null> {
  const { title, subject, lines, warnings, refusal } = preview;
  if (flags.json) printEvent('preview', { title, lines, warnings, refusal, ...details });
  else print(formatPreview(preview));
  if (flags.dryRun && refusal === null) return exitCodes.done;
  admit(session, preview);

  const needsName = session.settings.protected;
  if (flags.confirm !== undefined && flags.confirm !== subject) throw new UsageError(`--confirm must be "${subject}"`);
  if (flags.yes && (!needsName || flags.confirm !== undefined)) return null;
  if (!canAsk()) {
    throw new UsageError(
      needsName
        ? `this context is protected; with no terminal it needs --yes --confirm "${subject}"`
        : 'there is no terminal to ask on; add --yes to go ahead',
    );
  }
  if (flags.json || !process.stdout.isTTY) tell(formatPreview(preview));
  const answer = await askLine(needsName ? `Type "${subject}" to confirm: ` : 'Go ahead? [y/N] ');
  if (answer === null) return exitCodes.interrupted;
  if (needsName ? answer === subject : isYes(answer)) return null;
  throw new UsageError('not confirmed; nothing was changed');
}

/** Connects, previews, confirms and applies. Gives the exit code. `wanted` says what `plan` needs. */
export function carryOut(
  invocation: Invocation<typeof commonFlags & typeof writeFlags>,
  plan: (session: Session, options: ProposalOptions) => Promise<Proposal>,
  wanted?: string | SessionOptions,
): Promise<number> {
  return withSession(
    invocation,
    { once: true, changes: true, ...(typeof wanted === 'string' ? { queue: wanted } : wanted) },
    async (session) => {
      await session.requireSources();
      const proposal = await planAsking(invocation.flags, (options) => plan(session, options));
      return applyConfirmed(session, proposal, invocation.flags);
    },
  );
}

async function applyConfirmed(session: Session, proposal: Proposal, flags: WriteFlags): Promise<number> {
  const declined = await confirm(session, proposal, flags, proposal.details);
  if (declined !== null) return declined;
  const say = (event: string, text: string, more?: object): void =>
    flags.json ? printEvent(event, { text, ...more }) : print(text);
  const cancel = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => cancel.abort());
  try {
    const lines = await proposal.apply((note) => say('progress', note), cancel.signal);
    for (const [at, line] of lines.entries()) say('done', line, at === lines.length - 1 ? proposal.details : {});
    return exitCodes.done;
  } catch (error) {
    if (!cancel.signal.aborted) throw error;
    tell((error as Error).message);
    return exitCodes.interrupted;
  }
}
