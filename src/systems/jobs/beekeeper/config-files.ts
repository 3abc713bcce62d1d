import { existsSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

function isFolder(path: string | undefined): path is string {
  return Boolean(path && existsSync(path) && statSync(path).isDirectory());
}

/**
 * As in Beekeeper, only the first config folder that exists is looked in. Its docs put the user's folder ahead of
 * the system's, but it never expands the "~", so its own tools use the system's where both exist.
 */
export function findConfigFile(
  name: 'bus.config.json' | 'pool.config.json',
  systemFolder = '/etc/beekeeper',
): string | null {
  const folders = [process.env.BEEKEEPER_CONFIG_DIR, systemFolder, join(homedir(), '.config/beekeeper')];
  const folder = folders.find(isFolder);
  return folder && existsSync(join(folder, name)) ? join(folder, name) : null;
}
