import { accessSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import type { Config } from './config-file.ts';

export function configPath(): string {
  const { HIVETOP_CONFIG, XDG_CONFIG_HOME = '' } = process.env;
  if (HIVETOP_CONFIG) return HIVETOP_CONFIG;
  return join(isAbsolute(XDG_CONFIG_HOME) ? XDG_CONFIG_HOME : join(homedir(), '.config'), 'hivetop', 'config.json');
}

/** A file that cannot be looked at is not absent: going on without it would drop the protection that it gives. */
function isAbsent(file: string): boolean {
  try {
    accessSync(file);
    return false;
  } catch (error) {
    return ['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '');
  }
}

/** Null when there is no config file, in which case the parser is never loaded. */
export async function loadConfig(): Promise<Config | null> {
  const file = configPath();
  if (!process.env.HIVETOP_CONFIG && isAbsent(file)) return null;
  return (await import('./config-file.ts')).readConfig(file);
}
