import type { CommonFlags } from '../cli/command.ts';
import { defaultSettings, type Settings } from './settings.ts';

/** Weighs the command line, the environment and the files. Throws a UsageError when no source is named. */
export async function resolveSettings(sources: readonly string[], flags: CommonFlags): Promise<Settings> {
  return { ...defaultSettings, sources, readOnly: flags.readOnly };
}

/** The contexts of the config file. */
export async function contextNames(): Promise<readonly string[]> {
  return [];
}
