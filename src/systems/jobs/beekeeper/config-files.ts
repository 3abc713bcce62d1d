import { existsSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

function isFolder(path: string | undefined): path is string {
  return Boolean(path && existsSync(path) && statSync(path).isDirectory());
}

/** As in Beekeeper, only the first config folder that exists is looked in. */
export function findConfigFile(name: 'bus.config.json' | 'pool.config.json'): string | null {
  const folders = [process.env.BEEKEEPER_CONFIG_DIR, join(homedir(), '.config/beekeeper'), '/etc/beekeeper'];
  const folder = folders.find(isFolder);
  return folder && existsSync(join(folder, name)) ? join(folder, name) : null;
}
