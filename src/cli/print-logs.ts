import { once } from 'node:events';
import { createWriteStream } from 'node:fs';
import type { Writable } from 'node:stream';
import type { Settings } from '../config/settings.ts';
import { describeError, exitCodes, HivetopError, UsageError } from '../errors.ts';
import { changesIn } from '../logs/changes.ts';
import type { FeedSink } from '../logs/feed.ts';
import { LogFilter, type LogQuery } from '../logs/filter.ts';
import { parseField, parseLevel, parseSince } from '../logs/options.ts';
import { LogPrinter } from '../logs/printer.ts';
import type { Term } from '../logs/terms.ts';
import type { Session, SessionOptions } from '../session.ts';
import { logsNeedFleet } from '../systems/registry.ts';
import { formatCount } from '../text/format.ts';
import type { FlagValues, Invocation } from './command.ts';
import { HistoryQuery, maxMatches } from './log-history.ts';
import type { logsFlags } from './logs-flags.ts';
import { notify } from './output.ts';
import { patternsAsJson, patternsAsText } from './print-patterns.ts';
import { reportFailures, reportLinks, withSession } from './with-session.ts';

type LogsFlags = FlagValues<typeof logsFlags>;

function queryOf(flags: LogsFlags, now: number): LogQuery {
  const terms = (field: Term['field'], include: readonly string[], exclude: readonly string[]): Term[] => [
    ...include.map((regex) => ({ field, regex, exclude: false })),
    ...exclude.map((regex) => ({ field, regex, exclude: true })),
  ];
  return {
    terms: [
      ...terms('message', flags.message, flags.exclude),
      ...flags.field.map(parseField),
      ...terms('service', flags.service, flags.excludeService),
      ...terms('host', flags.host, flags.excludeHost),
      ...terms('pool', flags.pool, flags.excludePool),
    ],
    level: flags.level === undefined ? undefined : parseLevel(flags.level),
    since: flags.since === undefined ? undefined : parseSince(flags.since, now),
  };
}

/**
 * Node writes to a terminal synchronously, so a slow or paused one would stall the connections,
 * and the server would drop entries uncounted. A file stream writes from another thread.
 */
function openOutput(): { readonly output: Writable; readonly notice: (text: string) => void } {
  if (!process.stdout.isTTY) return { output: process.stdout, notice: notify };
  const output = createWriteStream('', { fd: process.stdout.fd, autoClose: false });
  return { output, notice: process.stderr.isTTY ? (text) => output.write(`hivetop: ${text}\n`) : notify };
}

async function tail(session: Session, flags: LogsFlags, query: LogQuery, filter: LogFilter): Promise<number> {
  const { output, notice: write } = openOutput();
  let finish = (_code: number): void => {};
  let fail = (_error: unknown): void => {};
  const ended = new Promise<number>((resolve, reject) => {
    [finish, fail] = [resolve, reject];
  });
  const { patterns, follow } = flags;
  const isPiped = session.settings.sources.every((source) => /^(?:-|stdin:)/.test(source));
  const stored = new HistoryQuery({ ...flags, isPiped }, query, filter, fail);
  const { number, history, search } = stored;
  const colour = process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
  const printer = new LogPrinter({ ...flags, output, filter, number, colour, notice: write, onError: fail });
  const notice = (text: string): void => {
    printer.flush();
    write(text);
  };
  const inputEnded = new AbortController();
  const unreadable = new Set<string>();
  const sink: FeedSink = {
    history(entries) {
      if (number === Infinity && entries.length >= maxMatches)
        notice(`only the last ${formatCount(maxMatches)} entries of a source are shown`);
      if (patterns) stored.fold(entries);
      else printer.history(entries);
    },
    ended: () => inputEnded.abort(),
    entry: (entry) => printer.entry(entry),
    notice,
    failure(text, sources) {
      notice(text);
      for (const source of sources) unreadable.add(source);
    },
  };
  const read = async (): Promise<number> => {
    const [code] = await Promise.all([reportFailures(session), session.readLogs({ history, follow, search, sink })]);
    if (patterns) {
      const list = stored.patterns.list(changesIn(session.fleet.publish()));
      output.write(flags.json ? patternsAsJson(list) : await patternsAsText(list, flags.verbose));
    }
    const noneIsReadable = session.fleet.whole().sources.every(({ name }) => unreadable.has(name));
    if (!follow || noneIsReadable) return unreadable.size > 0 ? exitCodes.source : code;
    reportLinks(session, notice);
    if (!inputEnded.signal.aborted) await once(inputEnded.signal, 'abort');
    return code;
  };
  const interrupt = (): void => {
    // Whoever presses Ctrl-C does not want to watch the backlog scroll by.
    if (output !== process.stdout) output.destroy();
    finish(exitCodes.interrupted);
  };
  output.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'EPIPE' || error.code === 'EIO' || error.code === 'ERR_STREAM_DESTROYED') finish(exitCodes.done);
    else fail(new HivetopError(`cannot write the logs: ${describeError(error)}`));
  });
  process.once('SIGINT', interrupt);
  try {
    const code = await Promise.race([ended, read()]);
    session.close();
    printer.close();
    // The last write can still fail, as on a full disk.
    return await Promise.race([
      ended,
      new Promise<number>((resolve) => output.write('', () => setImmediate(resolve, code))),
    ]);
  } finally {
    process.off('SIGINT', interrupt);
  }
}

export function printLogs(invocation: Invocation<typeof logsFlags>): Promise<number> {
  const { flags } = invocation;
  if (flags.patterns && flags.follow)
    throw new UsageError('--patterns counts what is stored, so it cannot follow; leave out -f');
  const query = queryOf(flags, Date.now());
  const filter = new LogFilter(query);
  const optionsFor = ({ sources }: Settings): SessionOptions => {
    const needsFleet = flags.patterns || (flags.at === undefined && sources.some(logsNeedFleet));
    return { logsOnly: !needsFleet, printsLogs: true, once: !flags.follow };
  };
  return withSession(invocation, optionsFor, (session) => {
    if (session.openAt === null) return tail(session, flags, query, filter);
    if (flags.follow)
      throw new UsageError('a recording is read up to one time, so it cannot be followed; leave out -f');
    // In a recording, --since counts back from the time that is shown.
    const earlier = queryOf(flags, session.openAt);
    return tail(session, flags, earlier, new LogFilter(earlier));
  });
}
