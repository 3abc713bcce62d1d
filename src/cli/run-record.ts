import { resolveSettings } from '../config/resolve.ts';
import { exitCodes, RefusedError, UsageError } from '../errors.ts';
import type { FeedSink } from '../logs/feed.ts';
import { parseSpan } from '../logs/options.ts';
import { partsInFolder, recordingPath } from '../protocols/recording-format/parts.ts';
import { lockFolder } from '../recording/folder-lock.ts';
import { FolderStore, type Limits } from '../recording/folder-store.ts';
import { followFleet, Recorder } from '../recording/recorder.ts';
import { historyEntries, UnstoredLogs } from '../recording/unstored-logs.ts';
import { isRecordingUrl } from '../recording/urls.ts';
import { Session } from '../session.ts';
import { cleanName } from '../text/clean.ts';
import type { FlagValues, Invocation } from './command.ts';
import { startMonitoring } from './monitor.ts';
import { webhookUrl } from './monitor-flags.ts';
import { notify } from './output.ts';
import type { recordFlags } from './recording-flags.ts';
import { untilStopped } from './until-stopped.ts';
import { reportLinks } from './with-session.ts';

type RecordFlags = FlagValues<typeof recordFlags>;

/** A recorder runs for months, so it asks its servers half as often as a dashboard does. */
const defaultIntervalMs = 2000;

function limitsOf({ maxSize, maxAge }: RecordFlags): Limits {
  const [, amount, unit = '', binary] = /^(\d+(?:\.\d+)?) ?([kmgt])(i)?b?$/.exec(maxSize.trim().toLowerCase()) ?? [];
  const bytes = Number(amount) * (binary ? 1024 : 1000) ** ('kmgt'.indexOf(unit) + 1);
  if (!(bytes >= 250_000))
    throw new UsageError(`--max-size takes 250KB or more, as in 500MB or 2GB, not "${cleanName(maxSize, 40)}"`);
  const ageMs = parseSpan(maxAge.trim()) ?? 0;
  if (ageMs < 10_000)
    throw new UsageError(`--max-age takes 10s or more, as in 36h or 14d, not "${cleanName(maxAge, 40)}"`);
  return { bytes, ageMs };
}

function startRecorder(session: Session, folder: string, limits: Limits): Recorder {
  const onProblem = (problem: string | null): void =>
    notify(problem === null ? `recording again in ${folder}` : `nothing is being recorded in ${folder}: ${problem}`);
  const options = { maxWorkers: Number.POSITIVE_INFINITY, cpuShare: 0.05 };
  const recorder = new Recorder(new FolderStore(folder, { limits, onProblem }), options);
  followFleet(session.fleet, session.settings.thresholds, recorder);
  notify(`recording in ${folder}`);
  return recorder;
}

function logSink(recorder: Recorder, unstored: UnstoredLogs): FeedSink {
  return {
    entry: (entry) => recorder.log(entry),
    history(entries) {
      for (const entry of unstored.select(entries)) recorder.log(entry);
    },
    notice: (text) => recorder.logNotice(text),
    failure(text) {
      recorder.logNotice(text);
      notify(text);
    },
  };
}

export async function runRecord({ operands, flags }: Invocation<typeof recordFlags>): Promise<number> {
  const limits = limitsOf(flags);
  const settings = await resolveSettings(operands, flags);
  if (settings.sources.some(isRecordingUrl))
    throw new UsageError('a recording cannot be recorded; hivetop export copies a span of one');
  const isMonitoring = flags.metrics !== undefined || webhookUrl(flags) !== undefined;
  const dir = flags.dir ?? settings.recording;
  if (dir?.trim() === '') throw new UsageError('--dir needs the name of a folder');
  if (dir === null && !isMonitoring) throw new UsageError('give --dir DIR to record in, or --metrics or --notify');
  const folder = dir === null ? null : recordingPath(dir);
  const stopped = untilStopped();
  const cleanUps: (() => unknown)[] = folder === null ? [] : [await lockFolder(folder)];
  try {
    const kept = { from: Date.now() - limits.ageMs, to: Date.now() };
    const unstored = folder !== null && !flags.skipLogs && new UnstoredLogs(partsInFolder(folder), kept);
    const intervalMs = settings.intervalMs ?? (folder === null ? null : defaultIntervalMs);
    const session = await Session.open({ ...settings, intervalMs });
    cleanUps.push(() => session.close());
    const recorder = folder === null ? null : startRecorder(session, folder, limits);
    cleanUps.push(() => recorder?.close());
    // Findings name their commonest error, so logs are read even where none are stored.
    const sink = recorder && unstored ? logSink(recorder, unstored) : { entry(): void {}, notice(): void {} };
    void session.readLogs({ history: historyEntries, follow: true, sink });
    reportLinks(session, notify);
    cleanUps.push(await startMonitoring(session, flags));
    // A source that is away is waited for, but a wrong password will not mend itself.
    const refusals = await Promise.race([session.refusals(), stopped]);
    if (refusals?.length) throw new RefusedError(refusals.join('; '));
    await stopped;
    return exitCodes.done;
  } finally {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  }
}
