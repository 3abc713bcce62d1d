import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import { UsageError } from '../errors.ts';
import type { TlsOptions } from '../model/source.ts';
import { adapters, distinctSources, sameServer } from '../systems/registry.ts';
import { cleanName } from '../text/clean.ts';
import { formatList } from '../text/format.ts';
import { suggestion } from '../text/suggest.ts';
import type { Config, Tuning } from './config-file.ts';
import { configPath, loadConfig } from './load.ts';
import { defaultSettings, type Settings, type SettingsFlags } from './settings.ts';
import { expandVariables, onEachHost, splitSources } from './source-urls.ts';

type Contexts = Config['contexts'];
type Choice = { readonly sources: readonly string[]; readonly from: string; readonly context?: string };

/** Settings from one place. A later layer wins, but none can lift read-only or protected. */
type Layer = Tuning & { readonly from: string };

export type Resolution = {
  readonly settings: Settings;
  readonly hasFile: boolean;
  readonly contexts: readonly string[];
  /** The names of the files whose text is in `settings.tls`. */
  readonly tlsFiles: Omit<TlsOptions, 'insecure'>;
  /** Where each part that is not a default came from, keyed as in "sources" and "thresholds.crashes". */
  readonly origins: Readonly<Record<string, string>>;
};

function checkContext(name: string, contexts: Contexts): void {
  if (Object.hasOwn(contexts, name)) return;
  const names = Object.keys(contexts);
  const hint = suggestion(name, names) || `; it has ${formatList(names) || 'none'}`;
  const shown = name.includes('://') ? 'such context' : `context "${cleanName(name)}"`;
  throw new UsageError(`no ${shown} in ${configPath()}${hint}`);
}

function fromContext(context: string, contexts: Contexts, reason: string): Choice {
  const sources = (contexts[context]?.sources ?? []).map((url) =>
    expandVariables(url, (name) => {
      throw new UsageError(`context "${context}" needs the environment variable ${name}, which is not set`);
    }),
  );
  return { sources, context, from: `context ${context}, ${reason}` };
}

/** What the command line itself names. */
async function namedSources(typed: readonly string[], { dotenv }: SettingsFlags): Promise<Choice> {
  if (dotenv === undefined) return { sources: typed, from: 'the command line' };
  const urls = await (await import('./dotenv.ts')).readDotenv(dotenv);
  return { sources: [...typed, ...urls], from: typed.length > 0 ? `the command line and ${dotenv}` : dotenv };
}

async function chooseSources(named: Choice, context: string | undefined, config: Config): Promise<Choice> {
  const { contexts, defaultContext } = config;
  const { HIVETOP_SOURCES = '', REDIS_URL } = process.env;
  const mistaken = named.sources.find((word) => Object.hasOwn(contexts, word));
  if (mistaken) throw new UsageError(`"${mistaken}" is a context, not a source URL; write --context ${mistaken}`);
  if (context !== undefined) checkContext(context, contexts);
  if (named.sources.length > 0) return { ...named, context };
  if (context !== undefined) return fromContext(context, contexts, 'named by --context');
  const listed = splitSources(HIVETOP_SOURCES);
  if (listed.length > 0) return { sources: listed, from: 'HIVETOP_SOURCES' };
  if (defaultContext !== undefined) return fromContext(defaultContext, contexts, 'the default');
  for (const { findSources } of adapters) {
    const found = await findSources?.();
    if (found) return { sources: found.urls, from: found.file };
  }
  return { sources: REDIS_URL ? [REDIS_URL] : [], from: 'REDIS_URL' };
}

/** The read-only and protected contexts of the servers that were reached some other way than by the chosen context. */
function guardsOf({ sources, context }: Choice, contexts: Contexts): string[] {
  const holds = (name: string, url: string): boolean =>
    (contexts[name]?.sources ?? []).some((own) =>
      sameServer(
        expandVariables(own, () => ''),
        url,
        contexts[name]?.ssh,
      ),
    );
  const strays = sources.filter((url) => context === undefined || !holds(context, url));
  return Object.entries(contexts)
    .filter(([name, other]) => (other.readOnly || other.protected) && strays.some((url) => holds(name, url)))
    .map(([name]) => name);
}

/** A path in the config file starts at that file's folder. */
function locate(file: string): string {
  return resolve(dirname(configPath()), file.replace(/^~(?=\/)/, homedir));
}

/** --ssh takes the place of a context's `ssh`, which holds for that context's own sources. */
function throughSsh(choice: Choice, isTyped: boolean, flags: SettingsFlags, contexts: Contexts): Choice {
  const ofContext = isTyped ? undefined : contexts[choice.context ?? '']?.ssh;
  const destinations = flags.ssh?.length ? flags.ssh : (ofContext ?? []);
  return { ...choice, sources: choice.sources.flatMap((url) => onEachHost(url, destinations)) };
}

function fileLayer(from: string, tuning: Tuning): Layer {
  const tls = Object.fromEntries(Object.entries(tuning.tls ?? {}).map(([part, file]) => [part, locate(file)]));
  return { ...tuning, tls, from };
}

function combine(
  layers: readonly Layer[],
  origins: Record<string, string>,
): Omit<Settings, 'context' | 'sources' | 'recording'> {
  const isOn = (key: 'readOnly' | 'protected'): boolean => {
    const layer = layers.findLast((candidate) => candidate[key]);
    if (layer) origins[key] = layer.from;
    return layer !== undefined;
  };
  const latest = (key: 'intervalSeconds' | 'watchSeconds'): number | undefined => {
    const layer = layers.findLast((candidate) => candidate[key] !== undefined);
    if (layer) origins[key] = layer.from;
    return layer?.[key];
  };
  const intervalSeconds = latest('intervalSeconds');
  const merge = <K extends 'patterns' | 'thresholds' | 'tls' | 'services'>(group: K): Settings[K] => {
    const merged = { ...defaultSettings[group] };
    for (const layer of layers) {
      for (const [key, value] of Object.entries(layer[group] ?? {})) {
        if (value === undefined) continue;
        Object.assign(merged, { [key]: value });
        origins[`${group}.${key}`] = layer.from;
      }
    }
    return merged;
  };
  return {
    readOnly: isOn('readOnly'),
    protected: isOn('protected'),
    patterns: merge('patterns'),
    thresholds: merge('thresholds'),
    tls: merge('tls'),
    services: merge('services'),
    intervalMs: intervalSeconds === undefined ? null : intervalSeconds * 1000,
    watchSeconds: latest('watchSeconds') ?? defaultSettings.watchSeconds,
  };
}

/** Weighs the command line, the environment and the files, and says where each part came from. */
export async function explainSettings(typed: readonly string[], flags: SettingsFlags): Promise<Resolution> {
  const file = await loadConfig();
  const config = file ?? { contexts: {} };
  const contexts: Contexts = config.contexts;
  const named = await namedSources(typed, flags);
  const choice = throughSsh(
    await chooseSources(named, flags.context, config),
    named.sources.length > 0,
    flags,
    contexts,
  );
  const guards = guardsOf(choice, contexts);
  const origins: Record<string, string> = { sources: choice.from };
  const combined = combine(
    [
      fileLayer('the config file', config),
      ...guards.map((name) => ({
        readOnly: contexts[name]?.readOnly,
        protected: contexts[name]?.protected,
        from: `context ${name}, which has the same server`,
      })),
      ...(choice.context ? [fileLayer(`context ${choice.context}`, contexts[choice.context] ?? {})] : []),
      {
        readOnly: flags.readOnly,
        intervalSeconds: flags.interval,
        tls: { ca: flags.ca, cert: flags.cert, key: flags.key },
        from: 'the command line',
      },
    ],
    origins,
  );
  const tlsFiles = combined.tls;
  const tls = Object.keys(tlsFiles).length > 0 ? await (await import('./tls-files.ts')).readTlsFiles(tlsFiles) : {};
  const context = choice.context ?? guards[0] ?? null;
  const recording = contexts[choice.context ?? '']?.recording ?? null;
  if (recording) origins.recording = `context ${choice.context}`;
  const settings = {
    ...combined,
    tls: flags.insecure ? { ...tls, insecure: true } : tls,
    context,
    sources: choice.sources,
    recording: recording && (/^recording:\/\//i.test(recording) ? recording : locate(recording)),
  };
  return { settings, hasFile: file !== null, contexts: Object.keys(contexts), tlsFiles, origins };
}

/** Throws a UsageError when no source is named, with the commands for those that seem to be here. */
export async function resolveSettings(sources: readonly string[], flags: SettingsFlags): Promise<Settings> {
  const { settings, contexts } = await explainSettings(sources, flags);
  if (settings.sources.length > 0) return { ...settings, sources: distinctSources(settings.sources) };
  const other = contexts.length > 0 ? `pick a context with --context (${formatList(contexts)})` : 'set HIVETOP_SOURCES';
  // What is on this machine says nothing of another.
  const found = flags.ssh?.length ? '' : await (await import('./first-run.ts')).suggestSources();
  throw new UsageError(
    `no source is named; give a URL such as redis://localhost:6379 or mqtt://localhost:1883, ${other}, or try "hivetop demo"${found}`,
  );
}

/** For a switch on the screen. The flags that chose the first sources do not hold for another context's. */
export function resolveContext(context: string, flags: SettingsFlags): Promise<Settings> {
  return resolveSettings([], { ...flags, context, dotenv: undefined, ssh: [] });
}

/** The contexts of the config file. */
export async function contextNames(): Promise<readonly string[]> {
  return Object.keys((await loadConfig())?.contexts ?? {});
}
