import { unique } from './collections.ts';
import { queuesByService, type Settings } from './config/settings.ts';
import { SourceError, UsageError } from './errors.ts';
import { type ErrorPatternOf, withErrorPatterns } from './fleet/error-patterns.ts';
import { failureOwners } from './fleet/failure-owners.ts';
import { Fleet, type WholeFleet } from './fleet/fleet.ts';
import { awaitFigures, awaitWholeAnswer, type SampleOptions } from './fleet/sampling.ts';
import type { Scope, Snapshot, SourceStatus } from './fleet/snapshot.ts';
import { SourceWatcher } from './fleet/watcher.ts';
import { workerUsage } from './fleet/worker-usage.ts';
import type { FeedOptions, LogFeed } from './logs/feed.ts';
import type { Controls } from './model/controls.ts';
import type { LogEntry } from './model/log-entry.ts';
import type { Needs, Source } from './model/source.ts';
import type { Replay } from './recording/replay.ts';
import { isRecordingUrl } from './recording/urls.ts';
import { openSource } from './systems/registry.ts';
import { withDeadline } from './time.ts';

export type SessionOptions = {
  readonly scope?: Scope;
  /** The caller is a command that works from the first answers. */
  readonly once?: boolean;
  readonly needs?: Needs;
  /** With `once`: no search is waited for after this holds. */
  readonly isEnough?: (fleet: WholeFleet) => boolean;
  /** The caller wants only the queue of this name. */
  readonly queue?: string;
  /** The caller is a command that acts on workers. */
  readonly acting?: boolean;
  /** The caller is a command that writes. */
  readonly changes?: boolean;
  /** The caller wants no fleet, so sources are only kept alive. */
  readonly logsOnly?: boolean;
  /** The caller prints logs, and wants the fleet at most for its names. */
  readonly printsLogs?: boolean;
  /** From --at, as it was typed. */
  readonly at?: string;
};

/** The logs only add to a finding, so a verdict does not wait long for them. */
const diagnosis = { entries: 300, timeoutMs: 2000 };

/** The part of an `Origin` that finds a system. */
type SystemAddress = { readonly source: string; readonly observation: { readonly system: { readonly id: string } } };

/** The recording that the sources or --at ask for, if any. */
function recordingToOpen({ sources, recording }: Settings, at: string | undefined): string | null {
  const url = sources.find(isRecordingUrl);
  if (url && unique(sources).length > 1)
    throw new UsageError('a recording is shown alone; leave out the other sources');
  if (url || at === undefined) return url ?? null;
  if (recording) return recording;
  throw new UsageError('--at needs a recording: give recording:///path, or a context that names one');
}

/** The sources in use, and what is known from them. The screen and every command work through one. */
export class Session {
  readonly fleet: Fleet;
  /** Some server's certificate is not checked. */
  readonly isInsecure: boolean;
  /** The fleet is one that was recorded, and stays as it is. */
  readonly isReplay: boolean;
  /** The time of --at, or the end of the recording that is shown. Null for the present. */
  readonly openAt: number | null;
  closed = false;
  readonly #watchers: readonly SourceWatcher[];
  readonly #firstAnswers: Promise<unknown>;
  readonly #once: boolean;
  /** Only a fleet that is watched over time has use for what the logs tell. */
  readonly #foldsLogs: boolean;
  /** How the sources stood at the recorded time. */
  readonly #recordedStatuses: readonly SourceStatus[];
  #feed: LogFeed | null = null;
  readonly #errorPatternOf: ErrorPatternOf = (services) => {
    const selection = {
      services: services.flatMap(({ names }) => names),
      workers: services.flatMap(({ workers }) => workers),
    };
    return this.#feed?.errors.commonest(selection, Date.now()) ?? null;
  };

  /** Opens the sources of `settings`. It connects in the background; a bad URL is a UsageError. */
  static async open(given: Settings, options: SessionOptions = {}): Promise<Session> {
    const { once = false, needs, queue, at } = options;
    const recording = recordingToOpen(given, at);
    if (recording && (options.changes || needs === 'jobs')) {
      const cause = options.changes ? 'nothing can be changed through a recording' : 'a recording holds no jobs';
      throw new UsageError(`${cause}; give the server's own URL`);
    }
    const stored = recording ? (await import('./recording/replay.ts')).openReplay(recording, at, options) : undefined;
    // A live dashboard only starts at that time, and can return to the present.
    const replay = once || given.sources.some(isRecordingUrl) ? stored : undefined;
    const settings = replay
      ? { ...given, sources: [replay.url], recording: replay.url, thresholds: replay.thresholds, readOnly: true }
      : given;
    const sourceOptions = {
      tls: settings.tls,
      patterns: settings.patterns,
      intervalMs: settings.intervalMs ?? undefined,
      readOnly: settings.readOnly,
      queues: queuesByService(settings),
      once,
      needs,
      acting: options.acting,
      changes: options.changes,
      queue,
      until: at === undefined ? undefined : replay?.time,
    };
    const sources = await Promise.all(unique(settings.sources).map((url) => openSource(url, sourceOptions)));
    return new Session(settings, sources, options, { replay, openAt: stored?.time });
  }

  constructor(
    readonly settings: Settings,
    sources: readonly Source[],
    { scope = {}, once = false, logsOnly = false, printsLogs = false, isEnough }: SessionOptions = {},
    { replay, openAt }: { readonly replay?: Replay; readonly openAt?: number } = {},
  ) {
    this.isReplay = replay !== undefined;
    this.openAt = openAt ?? null;
    this.#recordedStatuses = replay && !logsOnly ? replay.fleet.snapshot.sources : [];
    this.#once = once;
    this.#foldsLogs = !once && !printsLogs && !replay;
    this.isInsecure = Boolean(settings.tls.insecure) || sources.some((source) => source.isInsecure);
    this.#watchers = sources.map((source, at) => {
      const sameName = sources.slice(0, at).filter(({ name }) => name === source.name).length;
      return new SourceWatcher(sameName > 0 ? `${source.name} #${sameName + 1}` : source.name, source, {
        polls: !logsOnly,
        intervalMs: settings.intervalMs ?? 0,
        enrich: workerUsage(source, sources),
        onUpdate: (watcher, linkChanged) => this.#onUpdate(watcher, linkChanged),
      });
    });
    this.fleet = replay?.fleet ?? new Fleet(this.#watchers, scope, settings.thresholds, this.#errorPatternOf);
    this.#firstAnswers = Promise.all(
      this.#watchers.map((watcher) =>
        once ? awaitWholeAnswer(watcher, () => isEnough?.(this.fleet.whole()) ?? false) : watcher.refresh(),
      ),
    );
    for (const watcher of this.#watchers) void watcher.run();
  }

  statuses(): SourceStatus[] {
    return this.#watchers.map(({ status }) => status);
  }

  /** Resolves once each source has answered or failed. With `once`, that includes its search. */
  async answered(): Promise<void> {
    await this.#firstAnswers;
  }

  /** Waits until each source has answered or failed once. Gives one line for each that is failing. */
  async failures(): Promise<string[]> {
    await this.#firstAnswers;
    const statuses = [...this.statuses(), ...this.#recordedStatuses];
    return statuses.flatMap(({ name, error }) => (error === null ? [] : [`${name}: ${error}`]));
  }

  /** As `failures`, but only when every source has turned us away, so that there is nothing to wait for. */
  async refusals(): Promise<string[]> {
    const failures = await this.failures();
    return this.#watchers.every((watcher) => watcher.refused && !watcher.connection) ? failures : [];
  }

  /** As `failures`, for callers that need every source. */
  async requireSources(): Promise<void> {
    const failures = await this.failures();
    if (failures.length > 0) throw new SourceError(failures.join('; '));
  }

  /** The fleet after the first answers, and after more of them where some figure needs that. */
  async sample(options: SampleOptions = {}): Promise<Snapshot> {
    await this.#firstAnswers;
    const origins = options.only?.(this.fleet.whole());
    await Promise.all(this.#watchers.map((watcher) => awaitFigures(watcher, options, origins)));
    return this.fleet.publish();
  }

  /** As `sample`. Where jobs are failing, it also reads the latest logs, so that the finding can say with what. */
  async diagnose(options: SampleOptions): Promise<Snapshot> {
    const snapshot = await this.sample(options);
    if (this.#feed || this.isReplay || !snapshot.findings.some(({ kind }) => kind === 'errors')) return snapshot;
    const sink = { entry(): void {}, notice(): void {} };
    await withDeadline(diagnosis.timeoutMs, () =>
      this.readLogs({ history: diagnosis.entries, follow: false, sink }),
    ).catch(() => {});
    return withErrorPatterns(snapshot, this.#errorPatternOf);
  }

  /** What can be done to a system. Only src/operations calls the parts that write. */
  controls({ source, observation }: SystemAddress): Controls {
    return this.#watchers.find(({ name }) => name === source)?.controls(observation.system.id) ?? {};
  }

  /** Runs `work` on a source until that has been silent for `ms`, or `cancel` aborts. */
  withDeadline<T>(
    { source }: Pick<SystemAddress, 'source'>,
    ms: number,
    work: (signal: AbortSignal) => Promise<T>,
    cancel?: AbortSignal,
  ): Promise<T> {
    const connection = this.#watchers.find(({ name }) => name === source)?.connection;
    return withDeadline(ms, work, cancel, () => connection?.bytesReceived);
  }

  /** Polls every connected source now, without waiting for the answers. */
  hurry(): void {
    for (const watcher of this.#watchers) watcher.hurry();
  }

  /** Sends every source's logs to `sink`: the history, then, with `follow`, the live stream. Call it once. */
  async readLogs(options: Omit<FeedOptions, 'sources' | 'observe' | 'ownerOf'>): Promise<void> {
    const { LogFeed } = await import('./logs/feed.ts');
    if (this.closed) return;
    const observe = this.#foldsLogs ? (entry: LogEntry): void => this.fleet.log(entry) : undefined;
    const sources = this.#watchers.map((watcher) => watcher.name);
    this.#feed = new LogFeed({ ...options, observe, ownerOf: failureOwners(this.fleet), sources });
    for (const watcher of this.#watchers) if (watcher.state !== 'connecting') this.#link(watcher);
    return this.#feed.ready;
  }

  close(): void {
    this.closed = true;
    this.#feed?.close();
    for (const watcher of this.#watchers) watcher.close();
    for (const { source } of this.#watchers) source.close?.();
    this.fleet.close();
  }

  #onUpdate(watcher: SourceWatcher, linkChanged: boolean): void {
    if (linkChanged) this.#link(watcher);
    // A command publishes when it needs to, and most are over before an update is due.
    if (linkChanged && !this.#once) this.fleet.publish();
    else this.fleet.update();
  }

  #link({ name, connection, status }: SourceWatcher): void {
    if (connection) this.#feed?.attach(name, connection);
    else this.#feed?.detach(name, status.seenAt);
  }
}
